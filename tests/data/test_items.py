import polars as pl
import pytest

from bitrec.model.data.items import read_items
from bitrec.model.runtime.errors import UserError

ITEMS = {
    "007": {"title": '24" screen, black', "available": True},
    "7": {"category": "Café", "available": False},
}


@pytest.mark.parametrize(
    "text",
    [
        'item,title,category,available\n007,"24"" screen, black",,true\n7,,Café,false\n',
        'Items\r\n\r\nSKU;Name;Category;In Stock\r\n007;24" screen, black;;12\r\n;;;\r\n7;;Café;0',
        'id\ttitle\tcategory\tavailability\n007\t24" screen, black\t\tin stock\n7\t\tCafé\tNO\n',
        '{"item":"007","title":"24\\" screen, black","available":true,"url":null}\n'
        '{"item":7,"category":"Café","available":0,"title":""}\n',
    ],
)
def test_spellings_of_one_catalogue(write, text):
    assert read_items(write(text)) == ITEMS


def test_parquet_keeps_its_types(tmp_path):
    path = tmp_path / "items.parquet"
    pl.DataFrame({"item_id": [1.0, 2.0], "available": [False, None]}).write_parquet(path)
    assert read_items(path) == {"1": {"available": False}, "2": {}}


def test_later_rows_win_but_empty_cells_change_nothing(write):
    items = read_items(write("item,title,url\na,old,/a\na,new,\n"))
    assert items == {"a": {"title": "new", "url": "/a"}}


def test_a_list_of_ids_is_a_catalogue(write):
    assert read_items(write("item\na\n\nb\n")) == {"a": {}, "b": {}}


def test_bad_rows_are_never_dropped_in_silence(write):
    path = write(f"item,title,available\na,,yes\nb,,maybe\nc,{'x' * 2049},no\nd,,no\n")
    with pytest.raises(UserError, match=r"line 3 \('maybe'\)"):
        read_items(path)
    said = []
    assert list(read_items(path, report=said.append)) == ["a", "d"]
    assert "over 2048 characters: line 4" in "\n".join(said)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ean,title\n1,a\n", "no item column"),
        ("1,a\n2,b\n", "no item column"),
        ("item,image_url,image_link\n1,a,b\n", "could each be the image"),
        ("item,title\n", "no items"),
    ],
)
def test_an_unclear_file_is_refused(write, text, message):
    with pytest.raises(UserError, match=message):
        read_items(write(text))
