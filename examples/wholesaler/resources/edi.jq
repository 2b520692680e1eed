# `line` maps one of the document's lines.
def order(line): {partner: .envelope.interchange.sender, number: .beginning.number, lines: [.lines[] | line]};
