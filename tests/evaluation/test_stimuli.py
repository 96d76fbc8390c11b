import json

import pytest

from urchin.data.plain_text import plain_text
from urchin.errors import UrchinError
from urchin.evaluation.spacing import as_read
from urchin.evaluation.stimuli import read_stimuli
from urchin.evaluation.syntaxgym import holds


@pytest.fixture
def read(tmp_path):
    def read(text, name="s.csv", **options):
        (tmp_path / name).write_bytes(text.replace("|", "\n").encode())
        return read_stimuli(tmp_path / name, **options)

    return read


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("s.txt", "\ufeffthe cat\r\n\r\nNone \u200b sleep", {}),
        ("s.txt", "id\tsentence|1\tthe cat|2\tNone sleep", {}),
        ("s.csv", "Study 1|Item;Sentence;RT|1;the cat;0,5|1;None sleep;1,5", {}),
        ("s.csv", "item,Sentence,,|1,the cat,Who?,it|2,None sleep,Who?,none", {}),
        ("s.csv", "item,cond,word|1,a,the|1,a,cat|1,b,None|1,b,sleep", {}),
        ("s.csv", ",item,word,rt,tag,length|0,1,the,300,D,3|1,1,cat,301,N,3|2,2,None,9.5,N,4|3,2,sleep,,V,5", {}),
        ("s.csv", "sentence,word|the cat,the|the cat,cat|None sleep,None|None sleep,sleep", {}),
        ("s.tsv", "item\tregion\ttext|1\t1\tthe|1\t2\tcat|2\t1\tNone|2\t2\tsleep", {}),
        ("s.csv", "item,region,word|1,1,the|1,1,cat|2,1,None|2,2,sleep", {}),
        ("s.csv", "item,position,word|1,1.0,cat|2,1.0,sleep|2,0.0,None|1,0.0,the", {}),
        ("s.csv", "item,word_id,word|1,1,the|1,2,cat|2,3,None|2,4,sleep", {}),
        ("s.csv", "who,item,zone,word|a,1,1,the|b,1,1,the|b,1,2,cat|a,2,1,None|a,2,2,sleep", {}),
        ("s.csv", "item,k,word|1,2,cat|1,1,the|2,1,None|2,2,sleep", {"position": "k"}),
        ("s.csv", "n,w|1,the|1,cat|2,None|2,sleep", {"regions": "w", "item": ["n"]}),
        ("s.csv", "sentence,word|the cat,cat|None sleep,sleep", {"sentences": "sentence"}),
        ("s.txt", "item,word|1,the|1,cat|2,None|2,sleep", {}),
        ("s.csv", "item,sentence,word|1,the / cat,the|1,the / cat,cat|2,None_sleep,None|2,None_sleep,sleep", {}),
        ("s.csv", "subject,item,word|a,1,the|a,1,cat|b,1,None|b,1,sleep", {}),
        ("s.json", '{"text": "the cat"}|{"text": "None sleep"}', {}),
    ],
)
def test_every_layout_gives_the_same_items(read, name, text, options):
    stimuli = read(text, name, **options)
    assert stimuli.items == [["the", "cat"], ["None", "sleep"]]
    assert stimuli.texts() == [["the", " cat"], ["None", " sleep"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("word|the|cat", "--item COLUMN"),
        ("item,word|1,the|2,a|1,cat|2,dog", "line 4: item 1 comes back"),
        ("item,word|1,the|,cat", "line 3: `item` is empty"),
        ("item,cond,word|1,a,the|1,,old|1,,cat", "line 3: `cond` is empty"),
        ("item,region,phrase|1,1,the cat", "--regions COLUMN"),
        ("item,region,phrase|1,NP,the cat|1,VP,slept|2,NP,a dog|2,VP,ran", "`region` is the same in every item"),
        ("sentence,token|1,the|1,cat", "`sentence` holds numbers or labels"),
        ("item,word,token|1,1,the|1,2,cat", "`word` holds numbers or labels"),
        ("item,stimulus,said|1,s1.wav,the cat", "`stimulus` holds numbers or labels"),
        ("item,phrase|1,the cat", "no column `word`"),
        ("item,position,text|1,1,the|1,2,old cat", "--sentences text or --regions text"),
        # Words are missing.
        ("item,position,word|1,1,the|1,2,old|1,4,slept", "line 4: `position` is 4 where this item needs 3"),
        ("item,position,word|1,1,the|1,2,cat|2,2,dog", "line 4: `position` is 2 where this item needs 1"),
        ("item,position,word|1,3,dog|1,4,slept", "is 3 where this item needs 1"),
        ("item,position,word|1,3,dog|2,5,slept", "line 2: `position`"),
        ("item,position,word|1,1,the|1,2,old|1,NA,dog", "line 4: `position` is not a whole number"),
        ("item,k,word|1,1,the|1,2,old|1,4,slept", "line 4: `k` seems to number"),
        ("item,sentence,word|1,the cat,cat", "line 2: .* do not spell its `sentence`"),
        ("item,full,word|1,the old cat,old|1,the old cat,cat", "do not spell its `full`"),
        ("item,sentence,word|1,The cat.,the|1,The cat.,cat", "do not spell its `sentence`"),
        ("item,sentence,word|1,猫在睡觉,睡觉", "do not spell its `sentence`"),
        ("item,region,word|1,1,the|1,2,old|1,4,slept", "line 4: `region` seems to number"),
        ("subject,item,word|a,1,the|a,1,dog|b,1,the|b,1,old|b,1,dog", "line 2: .* from line 4 on, as if its reader"),
        ("item,context,word|1,He buttered his,toast|2,She drank her,tea", "`context` may be the context of `word`"),
        ("item,sentence,word|1,He buttered his ___.,warm toast", "`sentence` may be the context"),
        # They are out of order, or repeated.
        ("item,word_pos,word|1,2,slept|1,0,the|1,1,dog", "--position word_pos"),
        ("item,k,word|1,1.0,the|1,3.0,slept|1,2.0,dog", "--position k"),
        ("item,k,word|1,3,slept|1,NA,old|1,1,the", "--position k"),
        ("who,item,word|a,1,the|a,1,old|b,1,old|a,1,cat|b,1,cat", "words repeat"),
        ("item,word|1,the|1,the|1,cat|1,cat", "words repeat"),
        ("item,word|1,the|1,cat|1,the|1,cat", "words repeat"),
        # One item holds two texts, or one text is cut in two.
        ("item,kind,position,word|1,a,1,the|1,a,2,cat|1,b,1,a", "line 4: .* differ in `kind`"),
        ("item,kind,word|1,a,the|1,a,cat|1,b,a|1,b,dog", "--item item,kind"),
        ("item,kind,word|1,1,the|1,2,a|1,1,old|1,2,big|1,1,cat|1,2,dog", "--item item,kind"),
        ("item,kind,content|1,a,The cat slept.|1,b,A dog ran.", "--item item,kind"),
        ("item,kind,word_id,word|1,a,1,the|1,a,2,cat|1,b,3,a|1,b,4,dog|2,a,5,it", "--item item,kind"),
        ("item,kind,word|1,a,I|1,a,ran|1,b,We|1,b,ran|2,a,Go|2,b,Go|2,b,on|3,a,I|3,a,do|3,b,We|3,b,do", "item,kind"),
        ("item,trial,word|1,1,The|1,2,cat|1,3,slept.", "line 3: .* middle of a sentence.* --item item\\."),
        ("item,cond,word|1,pre,The|1,pre,old|1,target,cat", "line 4: .* middle of a sentence"),
        ("item,cond,position,word|1,pre,1,the|1,pre,2,old|1,target,3,cat", "is 3 where this item needs 1"),
    ],
)
def test_text_that_nobody_read_is_refused_with_its_place(read, text, message):
    with pytest.raises(UrchinError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("item,phrase,word|1,NP,The|1,NP,cat|1,VP,had|1,VP,had|1,VP,tea.", {}),
        ("story,sentence_id,word|1,1,It|1,1,rained.|1,2,We|1,2,left.", {"item": ["story"]}),
        ("item,trial,word|1,1,The|1,2,cat|1,3,slept.", {"item": ["item"]}),
        ("item,question,content|1,Who was it?,The cat slept.", {}),
    ],
)
def test_a_whole_text_is_one_item_whatever_else_its_rows_say(read, text, options):
    assert read(text, **options).items == [[line.split(",")[-1] for line in text.split("|")[1:]]]


def test_a_text_file_is_a_table_only_under_a_header(read):
    assert len(read("The word list|It has no end", "s.txt").items) == 2
    with pytest.raises(UrchinError, match="has no column `word`"):
        read("item position word|1 1 The|1 2 cat", "s.txt")


@pytest.mark.parametrize(
    ("regions", "parts"),
    [
        ("he ate|,||the soup .", "he ate|,|| the soup."),
        ('she|said|"|no|"|(|twice|)', 'she| said| "|no|"| (|twice|)'),
        ("\u201cno|,|\u201d|John|'s|dog|did|n't", "\"no|,|\"| John|'s| dog| did|n't"),
        ("the|boys|'|ball|cost|$|5|or|.5", "the| boys|'| ball| cost| $|5| or| .5"),
        ("a|'|big|'|dog", "a| '|big|'| dog"),
        ("他|说|\u201c|好|\u201d|。", "他|说|\u201c|好|\u201d|。"),
    ],
)
def test_regions_are_spaced_as_their_reader_saw_them(regions, parts):
    assert as_read(regions.split("|")) == parts.split("|")


def test_a_whole_sentence_keeps_its_own_spacing(read):
    assert read("item,sentence,word|1,a well-off ?,a|1,a well-off ?,well-|1,a well-off ?,off ?").texts() == [
        ["a", " well-", "off ?"]
    ]


def test_plain_text_leaves_what_is_spelling():
    assert plain_text(" \ufb01ne\u200d  \u2018a\u2011b\u2019\u2026\n") == "fine 'a-b'..."
    for text in ("\u0645\u06cc\u200c\u0631\u0648\u0645", "\U0001f469\u200d\U0001f52c", "A:\tx\u00b2\nB"):
        assert plain_text(text) == text


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("(2;%a%) > (2;%b-c%)", True),
        ("[(2;%a%) - (1;%a%)] - [(2;%b-c%)-(1;%b-c%)] > 2.5", False),
        ("(2;%a%) - 1 - 1 = 2.0005", True),
        ("((*;%a%) = 5) & (1;%a%) > -1", True),
        ("1 < 2 | 1 < 2 & 2 < 1", False),
    ],
)
def test_a_formula_means_what_syntaxgym_says(formula, expected):
    assert holds(formula, {"a": [1, 4], "b-c": [1, 2]}) is expected


def suite(*formulas, numbers=(2, 1)):
    conditions = {"short": (",", "the cat"), "long": ("é ü ö", "the cat")}
    item = [
        {
            "condition_name": name,
            "regions": [{"region_number": n, "content": text} for n, text in zip(numbers, texts, strict=True)],
        }
        for name, texts in conditions.items()
    ]
    predictions = [{"type": "formula", "formula": formula} for formula in formulas]
    return json.dumps(
        {"meta": {"name": "s"}, "predictions": predictions, "items": [{"item_number": 1, "conditions": item}]}
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (suite("(3;%long%) > 0"), r"has no \(3;%long%\)"),
        (suite("(1;%long%) + 1"), "where a comparison belongs"),
        (suite("[1 > 0"), "never closed"),
        (suite("print(1) > 0"), "out of place"),
        (suite("(" * 5000), "cannot judge"),
        (suite(numbers=(1, 3)), "without a gap"),
        (suite()[:-9], "not a SyntaxGym suite"),
    ],
    ids=range(7),
)
def test_a_faulty_suite_is_refused_before_scoring(read, text, message):
    with pytest.raises(UrchinError, match=message):
        read(text, "s.json")


def test_suites_are_scored_by_their_own_predictions(read, lm, tmp_path):
    stimuli = read(suite("(2;%long%) > (2;%short%)", "(1;%long%) > (1;%short%) + 1"), "a.json")
    assert stimuli.texts()[0] == ["the cat", ","]
    read(suite(), "b.json")
    table = read_stimuli(tmp_path).score(lm)
    assert [(found.prediction, found.accuracy) for found in table.accuracies] == [(1, 100), (2, 0)]
    assert table.columns["prediction_2"] == [False] * 4 + [None] * 4
