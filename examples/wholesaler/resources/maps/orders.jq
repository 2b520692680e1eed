include "edi";

order({code: .item, quantity: .ordered.quantity, price: .net.price})
