"""What the text verifiers take for the final answer, with no option set."""

import pytest

from tests.support.scoring import ENCODER, SCORER, score

WEATHER = {"verifier": "mcqa", "options": ["fog", "rain", "rain and fog", "no"], "expected_answer": "B"}
TEN = {"verifier": "mcqa", "options": [f"{n}.5 m" for n in range(10)], "expected_answer": "B"}


@pytest.mark.parametrize(
    "text",
    [
        *(
            "B",
            "b",
            "(B)",
            "B.",
            "B)",
            "**B**",
            "$B$",
            "`B`",
            "[B]",
            "\uff22",
            "B<|im_end|>",
            "Option B",
            "rain",
        ),
        *("Rain.", "B. rain", "B) Rain", "(B) rain", "B: rain.", "B - rain", "B rain", "b) rain"),
        *(
            "<answer>B</answer>",
            "<ANSWER>\nB. rain\n</ANSWER>",
            "<answer>The answer is B.</answer>",
            "<answer>B",
        ),
        *(r"\boxed{B}", r"\boxed{\text{(B) rain}}", r"\boxed{\mathbf{B}}", r"\fbox{B}", r"$\boxed B$"),
        "<answer><|begin_of_box|>B<|end_of_box|></answer>",
        "<answer>I think it rains, so B</answer>",
        *("Answer: B", "**Answer:** B", "**Answer**: **B**", "Final answer:\n\nB", r"\[ \text{Answer: B} \]"),
        *(
            "The answer is: (B)",
            "The correct option is B.",
            "答案是B。",
            "答案\uff1aB",
            "#### B",
            "Answer: rain",
        ),
        "Answer: B. It is wet",
        "Answer: B (rain)",
        "Answer: B. No cloud is dry.",
        "The answer is B because A is wrong.",
        "The answer is B, not A.",
        "The answer is B. Option A would need mist.",
        "Answer: A\nNo, wait.\nAnswer: B",
        "Answer: B\nThe answer is clear from the fog lamps.",
        "\\boxed{1.76}\nAnswer: B",
        r"\boxed{A}. On second thoughts, \boxed{B}",
        r"\boxed{B}, in the \boxed{} that you asked for",
        r"It is \boxed{rain} or \boxed{B}",
        "Answer: A\n<answer>B</answer>",
        *("**Final Answer**\nB", "### Final Answer\n\nB", '{"answer": "B", "why": "it is wet"}', "故选B。"),
        *("Option B is correct.", "B is the correct answer.", "The answer to the question is B.", "rain (B)"),
        "B. rain\n\nExplanation: the fog has lifted.",
        "Answer: B\nIncorrect answer: A",
        "Answer: B\nIf it were dry, the answer would be A.",
        r"\boxed{A}, or rather \boxed{B}",
    ],
)
def test_a_choice_is_read_in_any_spelling(text):
    result = score(WEATHER, text)
    assert (result.reward, result.extracted_answer, result.format_ok) == (1, "B", True)


@pytest.mark.parametrize(
    "answer",
    [
        *("B or A", "A or B", "B/A", "B, A", "B and A", "BA", "(B) or (A)", "b or a", "B\nA", "B A", "B; A"),
        *(
            "B (or A)",
            "B, maybe A",
            "either B or A",
            "B. Or A.",
            "B. It could also be A.",
            "B, but possibly A",
        ),
        *(
            "rain or fog",
            "rain, fog",
            "B. rain or fog",
            "B. fog",
            "B. rain and fog",
            "B. rain\nA. fog",
        ),
        *("B: no, it is A", "B. A.", "B or maybe A", r"B \text{ or } A", "B或A", "B. rain. A. fog."),
    ],
)
@pytest.mark.parametrize("frame", ["{}", "<answer>{}</answer>", "\\boxed{{{}}}", "Answer: A\nAnswer: {}"])
def test_a_hedge_between_options_earns_nothing(frame, answer):
    # After a marker, only "or" makes the next line a part of the answer.
    answer = answer.replace("\n", "\nor ") if "Answer" in frame else answer
    assert score(WEATHER, frame.format(answer), format_weight=0.5).reward == 0


@pytest.mark.parametrize(
    "text",
    [
        r"\boxed{A} or \boxed{B}",
        r"A or $\boxed{B}$",
        r"\boxed{B} or A",
        r"<answer>A or \boxed{B}</answer>",
        r"\boxed{B} or fog",
        r"\boxed{B} (or possibly option A)",
        r"\boxed{A}, or it could be \boxed{B}",
        "The answer is A or the answer is B.",
    ],
)
def test_a_hedge_round_the_box_earns_nothing(text):
    assert score(WEATHER, text).reason_detail == "the answer names several candidates"


@pytest.mark.parametrize(
    ("gold", "text"),
    [
        ("A", "A dog runs past."),
        ("A", "The answer is a little unclear."),
        ("A", "Answer: A dog runs past."),
        ("I", "I cannot tell."),
        ("I", "Answer: I cannot tell."),
        ("B", "<answer>not B</answer>"),
        *(
            ("B", text)
            for text in ("Answer: B is wrong", "I don't think the answer is B.", "Answer: anything but B")
        ),
        *(("B", rf"\boxed{{{text}}}") for text in ("-1.5 m", "7/1.5 m", r"\sqrt{1.5 m}", "11.5 m")),
        ("B", "B is tempting, but who knows?"),
        ("A", r"\boxed{1.76 A}"),
        ("B", r"\boxed{A} and then \boxed{B"),
    ],
)
def test_what_only_looks_like_a_letter_is_no_answer(gold, text):
    assert score(TEN, text, expected_answer=gold).reason == "no_answer"


@pytest.mark.parametrize(
    ("mode", "paid", "unpaid"),
    [
        ("strict_single_letter_boxed", [r"\boxed{B}", r"\boxed{B: rain}"], ["Answer: B", r"\boxed{rain}"]),
        ("lenient_boxed", [r"\boxed{rain}", r"\boxed{heavy rain}"], ["Answer: B", r"\boxed{not rain}"]),
        ("lenient_answer_colon", ["Answer: A\nAnswer: B", "Answer: rain"], [r"\boxed{B}", "B"]),
        ("lenient_answer_colon_md", ["**Answer:** B", "Answer: I make it B"], [r"\boxed{B}", "Answer: B, A"]),
    ],
)
def test_a_named_mode_says_where_to_look_and_pays_no_hedge(mode, paid, unpaid):
    texts = [*paid, *unpaid, r"Answer: \boxed{B) or A)}"]
    assert [score(WEATHER, text, grading_mode=mode).reward for text in texts] == [1, 1, 0, 0, 0]


def test_a_rows_own_pattern_sees_no_reasoning_and_pays_no_hedge():
    row = {**WEATHER, "template_metadata": {"output_regex": r"Pick: (?:\w or )?([A-D])"}}
    texts = ["Pick: B", "Pick: B or A", "Pick: A or B", "<think>Pick: B</think>Who knows?"]
    assert [score(row, text).reward for text in texts] == [1, 0, 0, 0]


@pytest.mark.parametrize(
    "gold", ["(B)", "B.", "b", "B) rain", "rain", "<answer>B</answer>", ["B"], '["B"]', "['B']"]
)
def test_a_gold_letter_may_be_written_as_an_answer_may(gold):
    assert [score(WEATHER, letter, expected_answer=gold).reward for letter in "AB"] == [0, 1]


@pytest.mark.parametrize("gold", ["B or A", "B. fog", ["A", "B"], "Z"])
def test_a_gold_that_is_not_one_option_is_an_invalid_row(gold):
    assert (
        "expected_answer" in SCORER.score(ENCODER.group({**WEATHER, "expected_answer": gold})).error.message
    )


@pytest.mark.parametrize(
    "options",
    [["A) fog", "B) rain"], ["(B) rain", "(A) fog"], ["A. fog", "B. rain"], {"A": "fog", "B": "rain"}],
)
def test_options_may_be_texts(options):
    assert [score(WEATHER, text, options=options).reward for text in ("rain", "B", "fog")] == [1, 1, 0]


@pytest.mark.parametrize(
    ("options", "answers"),
    [
        (
            ["-2", "2", "12", "0.5", "5"],
            {"-2": "A", "B. 2": "B", "A. -2": "A", ".5": None, "12 or 2": None, "2^{10}": None},
        ),
        (
            [r"$\frac{1}{2}$", r"$\frac{1}{4}$", "1"],
            {r"\dfrac{1}{4}": "B", r"\frac{1}{7}": None, r"1\pi": None},
        ),
    ],
)
def test_an_option_that_is_a_number_is_matched_whole(options, answers):
    assert {
        text: score(WEATHER, f"\\boxed{{{text}}}", options=options).extracted_answer for text in answers
    } == answers


PLAIN_SUMS = [
    ("18", [r"18\ \Omega", r"18 \mu m", "18.0 or 18"], ["negative 18", "18万", "18亿", "18 or 18.4"]),
    ("-18", ["negative 18", "minus eighteen"], ["18"]),
    ("180000", ["18万", "18万元", "180 thousand dollars"], ["18"]),
    ("1.5", ["1½", "3/2"], ["½"]),
    ("2/3", ["2/3 or 0.67"], ["0.67", "2/3 or 0.66"]),
    ("6000", ["6e3", "6,000", "6{,}000", r"6,\!000", "6 000", r"6 \times 10^{3}", "6000.0", "+6000",
              "6 thousand"], ["6", "600"]),
    (r"\frac{1}{4}", ["0.25", ".25", "1/4", r"\dfrac{2}{8}", r"\frac14", r"25\%", "x = 1/4", "1/4 or 0.25"],
     ["0.26", "-1/4", "4/1", "1/0"]),
    (r"25\%", ["25", "0.25", "25%", "25 percent"], ["2.5", "0.25%", "25 cm"]),
    ("6", [r"6\text{ cm}", "6 apples", "6cm", r"\$6", r"6^\circ", "6°",
           r"6\,\mathrm{m/s}", "six", "**6**", "6.", "6米"],
     ["-6", "6.1", "not 6", "6 or 7", "5 or 6", "6 million", "more than 6", "6 squared", "6 or more"]),
    ("6 cm", ["6", "6 centimetres", r"6 \text{ cm}"], ["6 m", "6 cm^2"]),
    ("12 cm^2", ["12 square centimeters", r"12\text{ cm}^{2}", "12 cm²"], ["12 cm"]),
    ("-3", ["\u22123", "- 3", r"-\frac{6}{2}", r"\frac{-6}{2}"], ["3"]),
    (r"1\frac{1}{4}", ["1.25", r"1 \frac{1}{4}", "1 1/4", "5/4"], ["0.25"]),
    ("1/3", ["0.333333", "0.33333333"], ["0.33333", "0.333334", "0.33"]),
    ("0.333333", ["1/3"], ["0.3333334"]),
    ("0.000000123456789", ["1.23457e-7"], ["0", "1.23456e-7", "0.0000001"]),
    ("12345678", ["12,345,678"], ["12345679", "1.23457e7", "12345678.4"]),
    (r"\text{Yes}", ["yes", "Yes."], ["no", "sey", "yes or no"]),
    ("A", ["(A)", r"\text{A}"], ["C"]),
    ("<answer> 3 </answer>", ["3", "There are 3 cones."], ["There are 3 or 4 cones.", "There are not 3."]),
    ('["42"]', ["42"], ["4"]),
    ("6 rows of 3.\n#### 18", ["18"], ["6"]),
]  # fmt: skip
SYMBOLIC_SUMS = [
    ("18", [r"9 \cdot 2"], ["9 9", r"17 \quad 1"]),
    ("1011_2", ["1011_{2}"], ["1011_3"]),
    (r"2\sqrt{3}\pi", ["2√3π"], ["2√3"]),
    (r"2\sqrt{3}", [r"\sqrt{12}", r"\sqrt{12}\text{ cm}", "3.46410", r"2\sqrt3 \approx 3.46"],
     ["3.46", "3.46411", "2"]),
    (r"\pi \cdot 10^{-9}", ["3.14159e-9"], ["3.14158e-9", "0"]),
    ("2^{200}", ["4^{100}"], ["2^{200}+1"]),
    ("6", ["2 + 4", r"2 \cdot 3", "2*3", "2+4=6"], ["6x", "6m", r"6\pi", "5, 6", r"\pm 6", "6!"]),
    ("2m", ["m + m"], ["2"]),
    ("(x+1)^2", ["x^2 + 2x + 1"], ["x^2 + 1"]),
    ("y = 2x + 1", ["y = 1 + 2x", "2x + 1"], ["y = 2x"]),
    ("[2, 5]", [r"\left[2, 5\right]", "[2,5]"], ["(2, 5)", "2"]),
    ("(0.0000001, 1)", [r"(10^{-7}, 1)"], ["(0.0000004, 1)"]),
    ("1, 2", ["2, 1", r"2 \text{ or } 1", "1 and 2"], ["1", "1, 2, 3"]),
    (r"50\%", [r"\frac{\sqrt{4}}{4}"], [r"\sqrt{2}"]),
    (r"10^{200}(3+2\sqrt{2})", [r"10^{200}(1+\sqrt{2})^2"], [r"10^{200}(1+\sqrt{2})^2+1"]),
]  # fmt: skip


@pytest.mark.parametrize("verifier", ["math", "numeric"])
@pytest.mark.parametrize(("gold", "right", "wrong"), PLAIN_SUMS + SYMBOLIC_SUMS)
def test_sums_are_compared_by_value(verifier, gold, right, wrong):
    row = {"verifier": verifier, "expected_answer": gold}
    assert [answer for answer in right + wrong if score(row, f"\\boxed{{{answer}}}").reward] == right


def test_plain_numbers_and_equal_texts_never_reach_sympy(monkeypatch):
    def refuse(*arguments, **options):
        raise AssertionError(arguments)

    monkeypatch.setattr(SCORER.verifiers["math"]._sandbox, "caller", lambda keep_alive: refuse)
    for gold, right, _ in [*PLAIN_SUMS, (r"2\sqrt{3}", [r"2 \sqrt{3}"], [])]:
        for answer in right:
            assert (
                score({"verifier": "math", "expected_answer": gold}, f"<answer>{answer}</answer>").reward == 1
            )


@pytest.mark.parametrize(
    ("text", "reward"),
    [
        ("18", 1),
        ("18 eggs", 1),
        ("6 x 3 = 18\n#### 18", 1),
        ("#### 18\nThat is all.", 1),
        ("Answer: 18", 1),
        ("The final answer is $18$. I hope it is correct.", 1),
        ("The answer is 18, because 6 rows hold 3 each.", 1),
        ("Answer:\n\\[\n18\n\\]", 1),
        ("Answer: she has $18 left.", 1),
        ("Answer: 18\n#### 2. Check the rows\nThey fit.", 1),
        ("Answer: 18\nThe answer is based on 3 facts.", 1),
        ("Answer: 18\nAnswer: 17", 0),
        ("Answer: 18 or 17", 0),
        ("Answer: 18. Or maybe 17.", 0),
        ("Answer: 18\nor 17", 0),
        ("The answer is not 18.", 0),
        ("There are 18 eggs in 6 rows.", 0),
        ("I counted 18", 0),
        (r"17 or \boxed{18}", 0),
        (r"\boxed{17} or \boxed{18}", 0),
        (r"\boxed{18}, or 17", 0),
        (r"\boxed{18} or so", 1),
        (r"\boxed{18}, or roughly 20", 1),
        (r"x=\boxed{17} or x=\boxed{18}", 0),
        (r"\boxed{18}, or it might be 19", 0),
        (r"\boxed{18} or \sqrt{2}", 0),
        ('{"answer": 18}', 1),
    ],
)
def test_a_sums_final_answer_is_found(text, reward):
    assert score({"verifier": "math", "expected_answer": "18"}, text).reward == reward


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        ("red car", ["Red  Car", '"red car".', "a red car", "The red car!", "**red car**"],
         ["red", "red cars", "car red", "red car or van"]),
        ("man", ["a man"], ["an", "woman"]),
        ("B", ["b"], ["A B"]),
        ("St. Louis", ["st. louis", "St.Louis."], ["St"]),
        ("1,000", ["1000", "1000.0"], ["1.000", "-1000", "1000 or 2000"]),
        ("90°", ["90"], ["90%", "9.0"]),
        ("2020", [], ["2005", "2021"]),
        ("C++", ["c++"], ["C"]),
        ("don't R&D", ["don\u2019t R\\&D"], ["dont RD"]),
    ],
)  # fmt: skip
@pytest.mark.parametrize(
    "frame", ["{}", "\\boxed{{{}}}", "**Final answer:** {}", "<answer>{}</answer><|im_end|>"]
)
def test_a_phrase_must_be_the_golds(frame, gold, right, wrong):
    row = {"verifier": "string_match", "expected_answer": gold}
    assert [answer for answer in right + wrong if score(row, frame.format(answer)).reward] == right


@pytest.mark.parametrize(
    ("options", "paid", "unpaid"),
    [
        ({}, "The answer is Paris. It lies on the Seine.", "The answer is Paris. Or maybe Lyon."),
        ({}, "Answer: Paris\nI hope this answer is helpful.", r"\boxed{Paris} or Lyon"),
        ({"extraction_mode": "boxed"}, r"\boxed{\text{Paris}}", "Answer: Paris"),
        ({"extraction_mode": "final_answer"}, "\\boxed{France}\nFinal answer: Paris", "Paris, I think"),
        (
            {"extraction_mode": "final_answer"},
            "Answer: Lyon? No, \n\\boxed{Paris}",
            "Answer: Paris\nAnswer: Lyon",
        ),
        ({"extraction_mode": "last_line"}, "It is on the Seine.\nParis\n", "\\boxed{Paris}\nDone."),
        ({"extraction_mode": "full_response"}, "<think>Lyon?</think>Paris", "Answer: Paris"),
        ({"case_sensitive": True}, "Paris.", "paris"),
    ],
)
def test_a_phrases_row_may_say_where_to_look_and_that_case_counts(options, paid, unpaid):
    row = {"verifier": "string_match", "expected_answer": "Paris", **options}
    assert [score(row, text).reward for text in (paid, unpaid)] == [1, 0]


def test_boxes_that_or_joins_are_the_parts_of_a_gold_that_has_several():
    assert (
        score({"verifier": "math", "expected_answer": "1, 2"}, r"$x=\boxed{2}$ or $x=\boxed{1}$").reward == 1
    )
