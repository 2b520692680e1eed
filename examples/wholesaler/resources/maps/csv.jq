if map(.order) | unique | length != 1 then error("a file must have one order") end
| {
  partner: "WEB",
  number: .[0].order,
  lines: map({code: .item, quantity: (.quantity | tonumber), price: (.price | tonumber)})
}
