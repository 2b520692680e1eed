import "x12" as x12;

x12::order(x12::line)
