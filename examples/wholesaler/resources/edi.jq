def segments($tag): .segments[] | select(.tag == $tag);
def element($tag; $position): [segments($tag)][0].elements[$position - 1];

# `line` maps one segment with this tag.
def order($number; $tag; line):
  {partner: $message.keys.inbound_queue_enterprise_name, $number, lines: [segments($tag) | line]};
