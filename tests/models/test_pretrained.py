"""These download models, so `make test-models` runs them and `make test` does not."""

import pytest
from support import real_models
from support.levels import check_import_and_export


@pytest.mark.parametrize(("batch", "length"), [(1, 128), (3, 17)])
def test_minilm(batch, length, tmp_path):
    check_import_and_export(real_models.minilm(), real_models.tokens(batch, length), tmp_path)


def test_resnet18(tmp_path):
    check_import_and_export(real_models.resnet18(tmp_path), real_models.images(2), tmp_path)
