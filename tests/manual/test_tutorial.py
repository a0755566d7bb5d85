import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]

WORKED_EXAMPLES = """\
entropy, the mean over the objects: 0.9544
conditional entropy given shape: 0.5000
information gain of shape: 0.4544
information gain of color: 0.3476
ID3's root: shape
gain ratio of shape: 0.3233
gain ratio of color: 0.3642
C4.5's root: color
entropy: 0.940
gain of outlook: 0.247
gain of humidity: 0.152
gain of windy: 0.048
gain of temperature: 0.029
It ends with 5 leaves.
ID3, node 3: outlook = sunny
Gini of 6 + and 4 -: 0.4800
children (4, 0) and (2, 4): 0.0000 and 0.4444
weighted Gini: 0.2667
Gini reduction: 0.2133
25 voting: 0.0604
"""


def test_the_tutorial_gives_the_textbooks_figures(capsys):
    runpy.run_path(str(ROOT / "examples" / "tutorial.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert [line for line in WORKED_EXAMPLES.splitlines() if line not in printed] == []
    single, member, forest = map(float, re.findall(r"accuracy of .*: (.*)", printed))
    assert member < single < forest
