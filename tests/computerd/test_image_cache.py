from computerd.image.cache import ImageCache


def test_an_older_image_serves_until_the_new_one_is_built(tmp_path):
    older, new = tmp_path / "images/older/rootfs.tar", ImageCache(str(tmp_path)).archive
    for archive in (older, new):
        archive.parent.mkdir(parents=True)
        archive.touch()

        assert ImageCache(str(tmp_path)).require_archive() == archive
        assert ImageCache(str(tmp_path), is_exact=True).archive == new
