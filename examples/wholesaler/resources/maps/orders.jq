include "edi";

# The value of the one segment that has this qualifier.
def qualified($tag; $qualifier):
  [segments($tag).elements[0] | select(.[0] == $qualifier)[1]]
  | if length == 1 then .[0] | tonumber else error("a line needs one \($tag)+\($qualifier)") end;

def line: {
  code: .elements[2][0],
  quantity: qualified("QTY"; "21"),
  price: qualified("PRI"; "AAA")
};

order(element("BGM"; 2); "LIN"; line)
