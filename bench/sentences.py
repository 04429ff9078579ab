"""English text for the benchmarks."""

SENTENCES = [
    "The ferry leaves at dawn.",
    (
        "A compiler turns a program that people can read into one that a processor can run, and a "
        "good one says clearly what it could not understand."
    ),
    "Rain again?",
    "She planted tomatoes, basil and three rows of beans along the southern wall of the garden.",
    (
        "Quantization stores each weight in eight bits, which makes a network smaller and faster "
        "at a small cost in accuracy."
    ),
    "In 1887 the bridge carried 4,200 wagons a day; today it is closed to all but cyclists.",
    "Would you like coffee, or shall we walk to the café by the river?",
    (
        "The orchestra tuned for a long time while the audience found their seats, folded their "
        "coats and read the notes about a symphony that none of them had heard before."
    ),
]
