import "edi" as edi;
import "x12" as x12;

# The boatyard orders and prices some articles by the dozen.
def line: if .unit == "DZ" then x12::line | .quantity *= 12 | .price /= 12 else x12::line end;

edi::order(line)
