"""Reading numbers that came as text in fit, whether the table has them as text or typed."""

from collections import defaultdict

from fastforest._input.text.numbers import THOUSANDS
from fastforest._input.text.units import DASHES, NO_UNIT, SPACES
from fastforest.export._spellings import TRIMMED, Spellings
from fastforest.export._sql.text import DIGITS, Steps, before


def read_numbers(steps: Steps, source: str, words: list[str]) -> None:
    """Read the text from its first digit to its last as a number, and the rest as the sign and the unit."""
    dialect, reading, listed = steps.dialect, steps.column.reading, steps.listed
    spellings, decimal = Spellings(reading), reading.decimal or "."
    is_typed, as_text = dialect.is_typed(source), dialect.as_text(source, words)
    text, typed = steps.add(
        text=f"CASE WHEN NOT {is_typed} THEN {as_text} END",
        typed=f"CASE WHEN {is_typed} THEN {dialect.typed_number(source, steps.stop(as_text))} END",
    )
    bare = f"trim({steps.replaced(text, DASHES, '-')}, '{SPACES}')"
    if ending := spellings.ending:
        start = before(bare, listed([ending]))
        bare = f"CASE {bare} WHEN {start} || {listed([ending])} THEN {start} ELSE {bare} END"
    (bare,) = steps.add(bare=bare)
    # A numeral with nothing around it may begin or end with its decimal mark.
    if_alone = f"CASE ltrim(ltrim({bare}, '+-'), '{DIGITS}{decimal}') WHEN '' THEN"
    (tail,) = steps.add(tail=f"ltrim({bare}, {if_alone} '+-' ELSE {steps.replaced(bare, DIGITS)} END)")
    (body,) = steps.add(body=f"rtrim({tail}, {if_alone} '+-' ELSE {steps.replaced(tail, DIGITS)} END)")
    left, right, shape = steps.add(
        before=steps.replaced(before(bare, tail), SPACES),
        after=steps.replaced(f"substr({tail}, length({body}) + 1)", SPACES),
        shape=steps.shape(body),
    )
    is_number, plain = _read_numeral(steps, spellings, body, shape)

    affix, by_sign, by_unit = f"{left} || '0' || {right}", defaultdict(list), defaultdict(list)
    for pair, own in spellings.affixes.items():
        by_sign[own.sign].append("0".join(pair))
        by_unit[own.unit or NO_UNIT].append("0".join(pair))
    arms = [f"WHEN {text} IS NULL THEN {typed}"]
    size = dialect.parse_unsigned(plain)
    for sign, affixes in by_sign.items():
        arms += [f"WHEN {is_number} AND {affix} IN ({listed(affixes)}) THEN {sign} * {size}"]
    for name in (sign + word for sign in ("", "+", "-") for word in ("inf", "infinity")):
        arms += [f"WHEN lower({bare}) = '{name}' THEN {dialect.number(float(name))}"]

    word = " || ".join(f"trim(replace({own}, '(', ''), {listed([TRIMMED])})" for own in (left, right))
    is_unknown = f"{word} NOT IN ({listed(spellings.words)})"
    if spellings.signs:  # Any capitals may stand before a currency's sign.
        is_unknown += f" AND rtrim({word}, {listed([spellings.signs])}) = {word}"
    faults = [f"({is_unknown})", f"{shape} LIKE '%9-9%'"]
    faults += [f"ltrim({body}, {listed([f'{DIGITS}.,eE+-{THOUSANDS}'])}) <> ''", f"{shape} LIKE '% - %'"]
    faults += [] if "+" in "".join(reading.units) else [f"{right} = '+'"]
    if reading.decimal:  # Then a numeral that is not read here, such as 1,2,3, is not read there.
        is_known = f"{affix} IN ({listed(map('0'.join, spellings.affixes))})"
        faults += [f"({is_known} AND ltrim({shape}, '9.,') = '' AND {shape} NOT LIKE '%,99,99,99,99,%')"]
    is_stray = f"({' OR '.join(faults)})"
    if ending:
        squeezed = steps.replaced(bare, SPACES)
        is_stray += f" AND {steps.replaced(squeezed, [ending])} = {squeezed}"
    units = " ".join(
        f"WHEN {affix} IN ({listed(own)}) THEN {listed([name])}" for name, own in by_unit.items()
    )
    steps.add(
        x=f"CASE {' '.join(arms)} {steps.otherwise(text, words, is_stray)} END",
        **({"unit": f"CASE WHEN {is_number} THEN CASE {units} END END"} if reading.units[1:] else {}),
    )


def _read_numeral(steps: Steps, spellings: Spellings, body: str, shape: str) -> tuple[str, str]:
    """Return the test that a text is a numeral with the marks of fit, and that text as SQL writes numbers."""
    decimal = spellings.reading.decimal or "."
    other = "." if decimal == "," else ","
    marks = THOUSANDS + (other if spellings.value_of(f"1{other}234") == 1234 else "")
    # With G for a mark of thousands, 9G999 and India's 9,99,999 leave no G.
    unpaired = steps.replaced(shape, [",99,99,99,", ",99,99,", ",99,"] if decimal == "." else [], ",")
    grouped, plain = steps.add(
        grouped=steps.replaced(
            f"CASE WHEN {shape} LIKE '%999,%' THEN {shape} ELSE {unpaired} END", marks, "G"
        ),
        plain=f"replace({steps.replaced(body, marks)}, '{decimal}', '.')",
    )
    faults = ["G%", "%G9999%", "%9999G%", f"%{decimal}%G%", "%e%G%", "%E%G%"]
    faults += [] if spellings.value_of(f"1{decimal}234") == 1.234 else [f"%{decimal}999"]
    tests = [steps.dialect.is_unsigned(plain), *(f"{grouped} NOT LIKE '{fault}'" for fault in faults)]
    tests += [f"replace({grouped}, 'G999', '') NOT LIKE '%G%'", f"{shape} NOT LIKE '%G%'"]
    # Thousands are parted by one kind of mark, and begin with no zero.
    rest = f"rtrim(ltrim({shape}, '9'), '9eE+-{decimal}')"
    is_uniform = f"ltrim({rest}, '9' || substr({rest}, 1, 1)) = '' AND {body} NOT LIKE '0%'"
    (is_number,) = steps.add(
        is_number=f"({' AND '.join(tests)} AND ({grouped} NOT LIKE '%G%' OR {is_uniform}))"
    )
    return is_number, plain
