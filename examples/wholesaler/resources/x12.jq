def line: {code: .item, quantity, price};
