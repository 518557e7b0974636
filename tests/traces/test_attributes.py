"""Which attributes must agree between a stored file and the capture that goes on with it."""

from leaklab.traces.store.attributes import differences


def test_the_eeprom_is_compared_only_where_the_file_has_its_hash():
    assert not list(differences({}, {"eeprom_hash": "ab"}))
    for now in ({"eeprom_hash": "cd"}, {}):
        assert "eeprom_hash" in next(differences({"eeprom_hash": "ab"}, now))
