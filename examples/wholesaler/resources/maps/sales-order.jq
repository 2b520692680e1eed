(lookup("partners.csv"; {partner}) // error("\(.partner) is not in partners.csv")) as $partner
| (1 - ($partner.discount | tonumber)) as $share
| {
  account: $partner.account,
  order: .number,
  lines: [.lines[] | {sku, quantity, net: (.quantity * .price * $share | round(2))}]
}
