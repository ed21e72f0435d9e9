"""A typed or saved matrix is read as it was meant, or refused."""

from pathlib import Path

import numpy as np
import pytest

from ptl_cli.distortion.matrix_text import read_matrix
from ptl_cli.errors import InputError

MATRIX = [[0.9, 0, 2.5], [0, 1, 1.5], [0, 0, 1]]


@pytest.mark.parametrize(
    "text",
    [
        "0.9,0,2.5,0,1,1.5,0,0,1",
        "0.9 0 2.5 0 1 1.5",
        "[0.9 0 2.5; 0 1 1.5; 0 0 1]",
        "0.9,0,2.5;0,1,1.5;0,0,1;",
        "0.9;0;2.5;0;1;1.5",
        "((0.9, 0, 2.5),\n (0, 1, 1.5),\n (0, 0, 1))",
        str(np.array(MATRIX)),
        '{"matrix": [[0.9, 0, 2.5], [0, 1, 1.5], [0, 0, 1]]}',
        "0,9;0;2,5\n0;1;1,5",
        "0,9;0;2,5;0;1;1,5",
        "0,9\t0\t2,5\r\n0\t1\t1,5\r\n0\t0\t1\r\n",
        "0,9 0 2,5; 0 1 1,5; 0 0 1",
        ",,,\n,0.9,0,2.5,\n,0,1,1.5,\n,0,0,1,\n",
        "9e-1\n0\n2.5\n0\n1\n1.5\n0\n0\n1\n",
    ],
)
def test_every_spelling_gives_the_same_matrix(text):
    Path("matrix.csv").write_text(text)
    assert read_matrix("matrix.csv") == MATRIX


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,,5\n0,,7\n0,,1", "3x2"),
        ("1;0;\n0;1;\n0;0;", "3x2"),
        ("1,,5,0,,7,0,,1", "empty"),
        ("1\t\t5\t0\t\t7\t0\t\t1", "empty"),
        ("1 0\n0 1\n5 7", "3x2"),
        ("", "9 numbers"),
        ('"0,9",0,"2,5",0,1,"1,5"', "not a number"),
        ("0,9 0 2,5 0 1 1,5", "decimals with a point"),
        ("0,9, 0, 2,5, 0, 1, 1,5", "decimals with a point"),
        ("1;0;1,250\n0;1;0", "decimals with a point"),
    ],
)
def test_what_could_be_another_matrix_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read_matrix(text)
