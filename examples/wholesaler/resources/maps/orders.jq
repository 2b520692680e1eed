include "edi";

def line: {
  code: .elements[2][0],
  quantity: (element("QTY"; 1)[1] | tonumber),
  price: (element("PRI"; 1)[1] | tonumber)
};

order(element("BGM"; 2); "LIN"; line)
