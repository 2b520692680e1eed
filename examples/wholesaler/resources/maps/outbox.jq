def lines: .lines | to_entries[] | .value + {line: (.key + 1)};
def net: .quantity * .price | round(2);
def x12_line: {line, quantity, unit, price, item: .sku};

def confirmation: {
  beginning: {order, order_date},
  lines: [lines | x12_line + {answers: [{status: "IA", quantity, unit}]}]
};

def shipment: {
  beginning: {number, date, time},
  shipment: {orders: [{order: {number: .order}, items: [lines | {article: {item: .sku}, shipped: {quantity, unit}}]}]}
};

def invoice: {beginning: {date, number, order}, lines: [lines | x12_line], total: {amount: ([lines | net] | add)}};

def invoic: {
  beginning: {number},
  issued: {date},
  order: {number: .order},
  buyer: {id: .partner},
  lines: [lines | {line, item: .sku, invoiced: {quantity}, net: {amount: net}, unit: {price}}],
  total: {amount: ([lines | net] | add)}
};

(lookup("partners.csv"; {partner}) // error("\(.partner) is not in partners.csv")).format as $format
| .partner as $partner
| def typed($type): {envelope: {interchange: {sender: "ROPEMILL", receiver: $partner}, transaction: {$type}}} + .;
{
  $format,
  $partner,
  document: (
    if $format == "x12" and .document == "confirmation" then confirmation | typed("855")
    elif $format == "x12" and .document == "shipment" then shipment | typed("856")
    elif $format == "x12" and .document == "invoice" then invoice | typed("810")
    elif $format == "edifact" and .document == "invoice" then invoic | typed("INVOIC")
    else error("\($partner) takes no \(.document)") end
  )
}
