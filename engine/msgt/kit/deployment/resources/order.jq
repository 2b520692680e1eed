(lookup("prices.csv"; {customer, sku}) // error("there is no price for \(.sku)")) as $row
| {order, customer, sku, net: ((.quantity | tonumber) * ($row.price | tonumber))}
