import json
import shutil
import stat

import duckdb
import pytest

from warehouse import catalog, schema
from warehouse.errors import Refusal
from warehouse.store import Warehouse


def from_file(root, query="select student_id from students"):
    with duckdb.connect(root / "warehouse.duckdb", read_only=True) as connection:
        return connection.sql(query).fetchall()


@pytest.mark.parametrize("name", ["main", "history"])
def test_every_view_has_the_columns_and_types_that_it_declares(tmp_path, name):
    with catalog.connect(Warehouse.create(tmp_path)) as connection:
        for relation in schema.relations():
            view = connection.sql(f"from {name}.{relation.name}")
            declared = [(column.name, column.type) for column in relation.all_columns]
            assert list(zip(view.columns, map(str, view.types), strict=True)) == declared, relation.name


@pytest.mark.parametrize("damage", [lambda file: None, lambda file: file.write_text("not a database")])
def test_a_deleted_or_damaged_catalog_is_rebuilt_by_the_next_command(store, damage):
    store.add("a")
    store.warehouse.catalog_file.unlink()
    damage(store.warehouse.catalog_file)
    assert store.board.cli("runs").exit_code == 0
    assert from_file(store.warehouse.root) == [("a",)]


def test_our_queries_ignore_a_catalog_that_a_kill_left_stale(store):
    store.add("a")
    old = store.warehouse.catalog_file.read_bytes()
    store.add("b")
    store.warehouse.catalog_file.unlink()
    store.warehouse.catalog_file.write_bytes(old)
    assert store.students() == ["b"]


def test_a_moved_warehouse_works_where_it_lands(store, new_board, tmp_path):
    store.add("a")
    moved = new_board(shutil.move(store.warehouse.root, tmp_path / "moved"))
    assert moved.cli("sql", "select student_id from students", "--format", "csv").stdout == "student_id\na\n"
    assert from_file(moved.root) == [("a",)]


@pytest.mark.parametrize("folder", ["""it's a "board" folder""", "year=1999", "[a]*", "考试 {x} %s #"])
def test_odd_folder_and_exam_names_stay_text(store_at, tmp_path, folder):
    store = store_at(tmp_path / folder)
    store.add("a", exam=folder)
    assert from_file(store.warehouse.root, "select exam, year from students") == [(folder, 2020)]
    assert folder in store.board.cli("runs", "--exam", folder).stdout


@pytest.mark.parametrize("folder", ["what?", "a\\b"])
def test_a_path_that_duckdb_would_misread_is_refused_before_any_work(tmp_path, folder):
    with pytest.raises(Refusal, match="Choose another folder"):
        Warehouse.create(tmp_path / folder)


def test_only_the_owner_can_enter_a_new_warehouse_until_they_choose_otherwise(tmp_path):
    tmp_path.chmod(0o755)
    Warehouse.create(tmp_path)
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o700
    tmp_path.chmod(0o750)
    Warehouse.create(tmp_path)
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o750


def test_a_folder_with_other_files_keeps_its_mode_and_the_data_is_still_private(tmp_path):
    tmp_path.chmod(0o755)
    (tmp_path / "notes.txt").touch()
    Warehouse.create(tmp_path)
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o755
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir() if path.is_dir()} == {0o700}


@pytest.mark.parametrize("file", ["snapshot.json", "runs/*/manifest.json"])
def test_a_newer_format_is_refused(store, file):
    store.add("a")
    (path,) = store.warehouse.root.glob(file)
    path.write_text(json.dumps({"format": 99, "unheard_of": []}))
    result = store.board.cli("runs")
    assert result.exit_code == 1
    assert "format 99" in result.stderr
    assert "Upgrade cogpath" in result.stderr


def test_reading_a_missing_warehouse_does_not_create_one(new_board, tmp_path):
    assert "There is no warehouse" in new_board(tmp_path / "typo").cli("runs").stderr
    assert not (tmp_path / "typo").exists()
