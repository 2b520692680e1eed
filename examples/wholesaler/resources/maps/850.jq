import "edi" as edi;
import "x12" as x12;

edi::order(x12::line)
