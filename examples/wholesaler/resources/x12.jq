include "edi";

def line: {code: .elements[6], quantity: (.elements[1] | tonumber), price: (.elements[3] | tonumber)};
def order(line): order(element("BEG"; 3); "PO1"; line);
