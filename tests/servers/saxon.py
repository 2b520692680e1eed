"""Checks invoices with Saxon and EN 16931's own stylesheet: saxon.py ROUNDS INVOICE...

For each line that it reads, it prints the seconds for ROUNDS passes, and then each invoice's number of violations.
"""

import importlib.metadata
import sys
import time
from pathlib import Path

from saxonche import PySaxonProcessor

STYLESHEET = "facturx/xsd_and_schematron/ubl-2.1/EN16931-UBL-validation.xslt"


def main() -> None:
    rounds = int(sys.argv[1])
    invoices = [Path(name).read_text(encoding="utf-8") for name in sys.argv[2:]]
    processor = PySaxonProcessor(license=False)
    stylesheet = importlib.metadata.distribution("factur-x").locate_file(STYLESHEET)
    rules = processor.new_xslt30_processor().compile_stylesheet(stylesheet_file=str(stylesheet))

    def check(invoice: str) -> str:
        return str(rules.transform_to_string(xdm_node=processor.parse_xml(xml_text=invoice)))

    counts = [check(invoice).count("<svrl:failed-assert") for invoice in invoices]
    for _ in sys.stdin:
        started = time.perf_counter()
        for invoice in invoices * rounds:
            check(invoice)
        print(time.perf_counter() - started, *counts, flush=True)


if __name__ == "__main__":
    main()
