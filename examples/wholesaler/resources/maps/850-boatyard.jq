import "x12" as x12;

# The boatyard orders and prices some articles by the dozen.
def line: if .elements[2] == "DZ" then x12::line | .quantity *= 12 | .price /= 12 else x12::line end;

x12::order(line)
