import datetime
import io
import re
import zipfile
from pathlib import Path

import openpyxl
import pytest
from openpyxl.drawing.image import Image
from openpyxl.drawing.spreadsheet_drawing import AbsoluteAnchor, AnchorMarker, OneCellAnchor, TwoCellAnchor
from openpyxl.drawing.xdr import XDRPoint2D, XDRPositiveSize2D
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from vlmeval import VlmevalError
from vlmeval.data.tables import read_file

import making

EXPECTED = ("id", "question", "answer", "image", "category", "text", "题目", "选项", "答案", "图片")
PATH = Path("q.xlsx")
SHEET = "xl/worksheets/sheet1.xml"
PIXEL = 9525  # EMU.
RED, GREEN, BLUE = (making.png(colour) for colour in ("red", "green", "blue"))
MOMENT = datetime.datetime(2024, 1, 5, 15, 4, 5)
QUIZ = (["img", "question", "answer"], [None, "q2", "a"], [None, "q3", "a"], [None, "q4", "a"])
OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def sheet_of(*rows, height=None):
    """`height` is in pixels."""
    sheet = openpyxl.Workbook().active
    for line, row in enumerate(rows, 1):
        sheet.append(row)
        if height:
            sheet.row_dimensions[line].height = height * 0.75
    return sheet


def table(sheet=None, name=None):
    if sheet is not None:
        sheet.parent.save(PATH)
    return read_file(PATH, EXPECTED, name)


def cells(sheet=None):
    return [row.cells for row in table(sheet).rows]


def column(sheet, key):
    return [row.get(key) for row in cells(sheet)]


def refusal(sheet=None, name=None):
    with pytest.raises(VlmevalError) as error:
        table(sheet, name)
    return str(error.value)


def rewrite(sheet, changes=(), added=None):
    """Save it with what openpyxl cannot write. A change is a part, a pattern and its replacement."""
    sheet.parent.save(PATH)
    with zipfile.ZipFile(PATH) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    for part, pattern, replacement in changes:
        parts[part], count = re.subn(pattern.encode(), replacement.encode(), parts[part])
        assert count
    with zipfile.ZipFile(PATH, "w") as archive:
        for name, content in (parts | (added or {})).items():
            archive.writestr(name, content)


def raw_cell(at, attributes, content):
    return SHEET, f'<c r="{at}".*?</c>', f'<c r="{at}" {attributes}>{content}</c>'


def formatted(value, code):
    sheet = sheet_of(["question", "answer"], ["q", value])
    sheet["B2"].number_format = code
    return sheet


# As LibreOffice shows them.
@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (2.5, "0.00", "2.50"),
        (1 / 3, "0%", "33%"),
        (0.25, "0.00%_ ", "25.00%"),
        (2.5, "0", "3"),
        (-2.5, "0", "-3"),
        (2.675, "0.00", "2.68"),
        (-0.004, "0.00", "0.00"),
        (1, "000", "001"),
        (0.5, "0.0#", "0.5"),
        (0.5, ".00", ".50"),
        (-1234567.891, "#,##0.00", "-1,234,567.89"),
        (99999.5, "#,##0", "100,000"),
        (1234.5, '"¥"#,##0.00;"¥"\\-#,##0.00', "¥1,234.50"),
        (-2.5, '"¥"#,##0.00;"¥"\\-#,##0.00', "¥-2.50"),
        (-2.5, "[$¥-804]#,##0.00", "-¥2.50"),
        (-2.5, "\\$#,##0.00_);[Red]\\(\\$#,##0.00\\)", "($2.50)"),
        (0, '_ * #,##0.00_ ;_ * \\-#,##0.00_ ;_ * "-"??_ ;_ @_ ', "-"),
        (1234.5, "0.00E+00", "1.23E+03"),
        (99999.5, "0.00E+00", "1.00E+05"),
        (1e-7, "##0.0E+0", "100.0E-9"),
        (2.5, '0"元"', "3元"),
        (2.5, '0.00"%"', "2.50%"),
        (2.5, 'General"个"', "2.5个"),
        (99999.5, '0\\.0,"万"', "10.0万"),
        (13812345678, "000\\-0000\\-0000", "138-1234-5678"),
        (2.5, "# ?/?", "2 1/2"),
        (1 / 3, "# ??/??", "1/3"),
        (0.5, "# ?/8", "4/8"),
        (1, '[=1]"是";[=0]"否";General', "是"),
        (1234.5, '[>=1000]0.0,"K";0', "1.2K"),
        ("三", '@"号"', "三号"),
        (MOMENT, "yyyy/m/d", "2024/1/5"),
        (MOMENT, 'yyyy"年"m"月"d"日";@', "2024年1月5日"),
        (MOMENT, "YYYY-MM-DD HH:MM:SS", "2024-01-05 15:04:05"),
        (MOMENT, "d-mmm-yy", "5-Jan-24"),
        (MOMENT, "dddd, mmmm d, yyyy", "Friday, January 5, 2024"),
        (MOMENT, "[$-804]aaaa", "星期五"),
        (MOMENT, "[$-804]AM/PM h:mm", "下午 3:04"),
        (MOMENT, "h:mm AM/PM", "3:04 PM"),
        (MOMENT, "mm:ss.00", "04:05.00"),
        (1.5, "[h]:mm:ss", "36:00:00"),
    ],
)
def test_a_cell_is_what_it_shows(value, code, shown):
    assert column(formatted(value, code), "answer") == [shown]


@pytest.mark.parametrize(
    ("value", "code", "plain"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (3.0, "General", "3"),
        (True, "General", "true"),
        (2.5, "@", "2.5"),
        (2.5, ";;;", "2.5"),
        (12, "[DBNum1][$-804]General", "12"),
        (-1, "yyyy/m/d", "-1"),
        (1e12, "yyyy/m/d", "1000000000000"),
        (MOMENT.date(), "mm-dd-yy", "2024-01-05"),  # Stored as number 14, the reader's own short date.
        (MOMENT, "m/d/yy h:mm", "2024-01-05 15:04:05"),
        (MOMENT.date(), "[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", "2024-01-05"),
        (MOMENT.date(), "[$-407]d. mmmm", "2024-01-05"),
    ],
)
def test_other_formats_give_the_plain_value(value, code, plain):
    assert column(formatted(value, code), "answer") == [plain]


@pytest.mark.parametrize(
    ("number", "shown"), [(31, "2024年1月5日"), (57, "2024年1月"), (58, "1月5日"), (32, "15时04分")]
)
def test_chinese_date_formats_are_stored_as_a_number_alone(number, shown):
    rewrite(formatted(MOMENT, "mm-dd-yy"), [("xl/styles.xml", 'numFmtId="14"', f'numFmtId="{number}"')])
    assert column(None, "answer") == [shown]


def test_dates_counted_from_1904_or_stored_as_text():
    sheet = formatted(MOMENT, "yyyy/m/d h:mm")
    sheet.parent.epoch = CALENDAR_MAC_1904
    assert column(sheet, "answer") == ["2024/1/5 15:04"]
    sheet.parent.iso_dates = True
    assert column(sheet, "answer") == ["2024/1/5 15:04"]


def test_text_in_runs_with_escapes_and_a_phonetic_guide():
    text = "<is><r><t>一_x000D_\n</t></r><r><t>二</t></r><rPh><t>yi</t></rPh></is>"
    rewrite(sheet_of(["question"], ["q"]), [raw_cell("A2", 't="inlineStr"', text)])
    assert cells() == [{"question": "一\n二"}]


def test_text_in_the_shared_list_as_excel_stores_it():
    link = f'<Relationship Id="text" Type="{OFFICE}/sharedStrings" Target="texts.xml"/>'
    changes = [
        ("xl/_rels/workbook.xml.rels", "(<Relationships.*?>)", rf"\1{link}"),
        raw_cell("A1", 't="s"', "<v>1</v>"),
        raw_cell("A2", 't="s"', "<v>0</v>"),
    ]
    texts = "<sst><si><t>007</t></si><si><t>题目</t></si></sst>"
    rewrite(sheet_of([1], [2]), changes, {"xl/texts.xml": texts})
    assert cells() == [{"题目": "007"}]


def test_a_second_table_needs_a_choice():
    sheet = sheet_of(["question", "answer", "category"], ["q1", "a", "x"])
    more = sheet.parent.create_sheet("More")
    more.append(["题目", "答案"])
    more.append(["q2", "b"])
    assert "Sheet (header in line 1), More (header in line 1). Pick one with --sheet" in refusal(sheet)
    chosen = table(name="more")
    assert [(row.place, row.cells) for row in chosen.rows] == [
        ("q.xlsx, sheet More, line 2", {"题目": "q2", "答案": "b"})
    ]
    assert (chosen.sheet, chosen.other_sheets) == ("More", ("Sheet",))
    assert "has no sheet Mor. Did you mean More? It has Sheet, More." in refusal(name="Mor")
    more.sheet_state = "hidden"
    assert table(sheet).other_sheets == ()
    assert table(name="More").sheet == "More"


def test_other_sheets_are_named_and_do_no_harm():
    sheet = sheet_of(["question", "answer"], ["q", "a"])
    assert table(sheet).rows[0].place == "q.xlsx, line 2"
    notes = sheet.parent.create_sheet("notes", 0)
    for row in (["text"], ["#DIV/0!"], ["=1+1"]):
        notes.append(row)
    sheet.parent.create_sheet("empty")
    sheet.parent.create_sheet("photos").add_image(Image(io.BytesIO(RED)), "A1")
    found = table(sheet)
    assert (found.sheet, found.other_sheets, len(found.rows)) == ("Sheet", ("notes", "photos"), 1)


def test_an_error_refuses_only_within_the_table():
    sheet = sheet_of(["#REF!"], ["question", "answer"], ["q", "a", None, "#N/A"])
    assert cells(sheet) == [{"question": "q", "answer": "a", "(column D)": "#N/A"}]
    sheet["B3"] = "#DIV/0!"
    assert "sheet Sheet, cell B3: it holds the error #DIV/0!" in refusal(sheet)


def test_a_formula_needs_its_stored_value():
    sheet = sheet_of(["question", "answer"], ["q", "a"], ["=A2", "=1+1"])
    assert "sheet Sheet, cell A3: its formula" in refusal(sheet)
    rewrite(sheet, [raw_cell("A3", 't="str"', "<f>A2</f><v>q</v>"), raw_cell("B3", "", "<f>1-1</f><v>0</v>")])
    assert cells()[1] == {"question": "q", "answer": "0"}
    rewrite(sheet, [raw_cell(at, 't="str"', '<f>""</f><v></v>') for at in ("A3", "B3")])
    assert len(cells()) == 1
    rewrite(sheet, [raw_cell(at, "", "<f>1+1</f><v>0</v>") for at in ("A3", "B3")])  # As XlsxWriter leaves them.
    assert "cell B3: its formula" in refusal()


def test_a_row_merged_across_two_counts_once():
    sheet = sheet_of(["question", "answer", "category", "note"], ["q1", "a", "x"], [], ["q2", "b"])
    for merged in ("A2:A3", "B2:B3", "C2:C4"):
        sheet.merge_cells(merged)
    assert [(row["question"], row["category"]) for row in cells(sheet)] == [("q1", "x"), ("q2", "x")]
    sheet["D3"] = "checked"
    assert "cell D3" in refusal(sheet) and "merged" in refusal(sheet)


def test_a_header_two_rows_deep():
    sheet = sheet_of(["题目", "选项", None, "答案"], [None, "A", "B"], ["q", "x", "y", "B"])
    for merged in ("A1:A2", "B1:C1", "D1:D2"):
        sheet.merge_cells(merged)
    assert cells(sheet) == [{"题目": "q", "A": "x", "B": "y", "答案": "B"}]


def test_a_remark_merged_down_beside_the_header_swallows_no_row():
    sheet = sheet_of(["question", "answer", "Fill in every row"], ["q1", "a"], ["q2", "b"])
    sheet.merge_cells("C1:C3")
    assert column(sheet, "question") == ["q1", "q2"]


def test_a_stray_cell_is_kept_on_its_row_alone():
    sheet = sheet_of(["question", "answer"], ["q1", "a"], ["q2", "b"])
    sheet["XFD1"] = " "
    sheet["XFD3"] = "stray"
    sheet["A1048576"].number_format = "0.0"
    assert cells(sheet) == [
        {"question": "q1", "answer": "a"},
        {"question": "q2", "answer": "b", "(column XFD)": "stray"},
    ]


def test_a_merge_costs_nothing_for_the_cells_that_it_covers():
    merge = '</sheetData><mergeCells><mergeCell ref="C1:XFD1048576"/></mergeCells>'
    rewrite(sheet_of(["question", "answer"], ["q", "a"]), [(SHEET, "</sheetData>", merge)])
    assert cells() == [{"question": "q", "answer": "a"}]


@pytest.mark.parametrize(
    "changes",
    [
        [("xl/styles.xml", "</fills>", "<fill/></fills>")],
        [
            (part, "schemas.openxmlformats.org/spreadsheetml/2006", "purl.oclc.org/ooxml/spreadsheetml")
            for part in (SHEET, "xl/workbook.xml", "xl/styles.xml")
        ],
    ],
    ids=["empty fill", "strict"],
)
def test_workbooks_that_openpyxl_cannot_load(changes):
    rewrite(formatted(2.5, "0.000"), changes)
    assert cells() == [{"question": "q", "answer": "2.500"}]


def test_a_damaged_workbook_is_refused():
    rewrite(sheet_of(*QUIZ), [(SHEET, "</sheetData>", "")])
    assert "not a readable .xlsx file" in refusal()
    PATH.write_bytes(b"question,answer\n")
    assert "not a readable .xlsx file" in refusal()


def float_over(sheet, content, row, down=0, height=40, across=0, at=1, anchor=None):
    """A picture 20 pixels wide, `down` pixels below the top of `row` in the column `at`."""
    corner = AnchorMarker(col=at - 1, colOff=across * PIXEL, row=row - 1, rowOff=down * PIXEL)
    image = Image(io.BytesIO(content))
    image.anchor = anchor or OneCellAnchor(corner, ext=XDRPositiveSize2D(20 * PIXEL, height * PIXEL))
    sheet.add_image(image)
    return sheet


def test_a_floating_picture_belongs_to_the_row_that_holds_most_of_it():
    sheet = sheet_of(*QUIZ, height=100)
    float_over(sheet, RED, row=1, down=90, height=90)
    corners = AnchorMarker(row=1, rowOff=95 * PIXEL), AnchorMarker(colOff=30 * PIXEL, row=3, rowOff=10 * PIXEL)
    float_over(sheet, GREEN, row=2, anchor=TwoCellAnchor("oneCell", *corners))
    absolute = AbsoluteAnchor(XDRPoint2D(0, 310 * PIXEL), XDRPositiveSize2D(20 * PIXEL, 50 * PIXEL))
    float_over(sheet, BLUE, row=1, anchor=absolute)
    assert column(sheet, "img") == [RED, GREEN, BLUE]


def test_pictures_that_a_script_stacked_on_low_rows():
    sheet = sheet_of(*QUIZ)
    pictures = [making.png(colour, (256, 256)) for colour in ("red", "green", "blue")]
    for row, content in enumerate(pictures, 2):
        sheet.add_image(Image(io.BytesIO(content)), f"A{row}")
    assert column(sheet, "img") == pictures


def test_a_picture_may_hang_over_empty_rows():
    sheet = sheet_of(["img", "question"], [], [None, "q1"], [], [], [], [None, "q2"], height=20)
    float_over(sheet, RED, row=2, down=10, height=60)
    assert column(sheet, "img") == [RED, ""]


def test_several_pictures_in_a_cell_are_in_reading_order():
    sheet = sheet_of(*QUIZ[:2], height=100)
    float_over(sheet, BLUE, row=2, down=55)
    float_over(sheet, GREEN, row=2, down=4, across=30)
    float_over(sheet, RED, row=2, down=8, across=2)
    assert column(sheet, "img") == [[RED, GREEN, BLUE]]


def test_a_picture_in_a_merged_cell_is_every_rows():
    sheet = sheet_of(*QUIZ, height=40)
    sheet.merge_cells("A2:A3")
    float_over(sheet, RED, row=2, down=20)
    assert column(sheet, "img") == [RED, RED, ""]


def test_a_picture_with_no_cell_of_its_own_goes_under_image():
    sheet = sheet_of(["question", "Image"], ["q2"], ["q3"], ["q4", "a.png"], height=50)
    float_over(sheet, RED, row=2)
    float_over(sheet, GREEN, row=3, at=4)
    float_over(sheet, BLUE, row=4, at=4)
    assert cells(sheet) == [
        {"question": "q2", "Image": RED},
        {"question": "q3", "Image": GREEN},
        {"question": "q4", "Image": "a.png", "(picture in column D)": BLUE},
    ]
    sheet = float_over(sheet_of(["question"], ["q2"], ["q3"], height=50), RED, row=2, at=2)
    assert cells(sheet) == [{"question": "q2", "image": RED}, {"question": "q3"}]


def test_a_logo_is_no_fault():
    sheet = float_over(sheet_of(["Quiz"], *QUIZ, height=50), RED, row=1, down=5)
    assert column(sheet, "img") == ["", "", ""]


@pytest.mark.parametrize(
    ("row", "down", "height", "said"),
    [
        (2, 50, 100, "cell A2: it is unclear which row"),
        (2, 0, 300, "cell A2: it is unclear which row"),  # Perhaps meant for all three rows.
        (9, 0, 15, "cell A9: its picture"),
        (1, 0, 90, "cell A1: its picture"),
    ],
)
def test_a_picture_with_no_clear_row_is_refused(row, down, height, said):
    assert f"sheet Sheet, {said}" in refusal(float_over(sheet_of(*QUIZ, height=100), RED, row, down, height))


def test_a_picture_in_a_hidden_row_does_not_go_to_the_next():
    sheet = float_over(sheet_of(*QUIZ, height=50), RED, row=2)
    sheet.row_dimensions[2].hidden = True
    assert "hidden row" in refusal(sheet)


def test_a_picture_that_is_only_linked_is_refused():
    rewrite(float_over(sheet_of(*QUIZ, height=50), RED, row=2), [("xl/drawings/drawing1.xml", "r:embed", "r:link")])
    assert "cell A2: its picture is not stored" in refusal()


def links(folder):
    targets = [f'<Relationship Id="rId{n}" Type="{OFFICE}/image" Target="{folder}/{n}.png"/>' for n in (1, 2)]
    namespace = "http://schemas.openxmlformats.org/package/2006/relationships"
    return f'<Relationships xmlns="{namespace}">{"".join(targets)}</Relationships>'


MEDIA = {"xl/media/1.png": RED, "xl/media/2.png": GREEN}
PLACEHOLDERS = (["图片", "题目"], ["x", "q2"], ["x", "q3"])


def test_wps_pictures_in_cells():
    listed = "".join(
        f'<etc:cellImage><xdr:pic><xdr:nvPicPr><xdr:cNvPr id="{n}" name="ID_{n}"/></xdr:nvPicPr>'
        f'<xdr:blipFill><a:blip r:embed="rId{n}"/></xdr:blipFill></xdr:pic></etc:cellImage>'
        for n in (1, 2)
    )
    drawing = "http://schemas.openxmlformats.org/drawingml/2006"
    parts = {
        "xl/cellimages.xml": '<etc:cellImages xmlns:etc="http://www.wps.cn/officeDocument/2017/etCustomData" '
        f'xmlns:xdr="{drawing}/spreadsheetDrawing" xmlns:a="{drawing}/main" xmlns:r="{OFFICE}">'
        f"{listed}</etc:cellImages>",
        "xl/_rels/cellimages.xml.rels": links("media"),
    }
    changes = [
        raw_cell(at, 't="str"', f'<f>_xlfn.DISPIMG("{name}",1)</f><v>=DISPIMG("{name}",1)</v>')
        for at, name in (("A2", "ID_2"), ("A3", "ID_1"))
    ]
    rewrite(sheet_of(*PLACEHOLDERS), changes, parts | MEDIA)
    assert column(None, "图片") == [GREEN, RED]
    rewrite(sheet_of(*PLACEHOLDERS), changes)  # Other programs drop the pictures as they save.
    assert "cell A2: its picture is not stored" in refusal()


def test_excels_pictures_placed_in_cells():
    blocks = "".join(f'<bk><extLst><ext><rvb i="{n}"/></ext></extLst></bk>' for n in (1, 0))
    parts = {
        "xl/metadata.xml": '<metadata><metadataTypes><metadataType name="XLDAPR"/><metadataType name="XLRICHVALUE"/>'
        '</metadataTypes><futureMetadata name="XLDAPR"><bk/></futureMetadata>'
        f'<futureMetadata name="XLRICHVALUE">{blocks}</futureMetadata>'
        '<valueMetadata><bk><rc t="2" v="0"/></bk><bk><rc t="2" v="1"/></bk></valueMetadata></metadata>',
        "xl/richData/rdrichvaluestructure.xml": '<rvStructures><s t="_localImage"><k n="CalcOrigin"/>'
        '<k n="_rvRel:LocalImageIdentifier"/></s></rvStructures>',
        "xl/richData/rdrichvalue.xml": '<rvData><rv s="0"><v>5</v><v>0</v></rv>'
        '<rv s="0"><v>5</v><v>1</v></rv></rvData>',
        "xl/richData/richValueRel.xml": f'<rels xmlns:r="{OFFICE}"><rel r:id="rId1"/><rel r:id="rId2"/></rels>',
        "xl/richData/_rels/richValueRel.xml.rels": links("../media"),
    }
    changes = [raw_cell(at, f't="e" vm="{number}"', "<v>#VALUE!</v>") for at, number in (("A2", 1), ("A3", 2))]
    rewrite(sheet_of(*PLACEHOLDERS), changes, parts | MEDIA)
    assert column(None, "图片") == [GREEN, RED]
    rewrite(sheet_of(*PLACEHOLDERS), changes)
    assert "cell A2: it holds the error #VALUE!" in refusal()
