"""The pattern by which a zyx IR dump is recognised: a buffer, a thread index or a constant."""

SIGNATURES: dict[str, str] = {
    "zyx IR": r"r\d{1,10}:\s{1,40}\w{2,6}\s{1,40}=\s{1,40}"
    r"(?:(?:param|storage|def)\s|local_\d|-?[\d.]{1,40}[^\S\n]{0,200}(?://|$))"
}
