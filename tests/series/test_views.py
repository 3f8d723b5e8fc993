import pytest
import torch

from fuzzyext.series.views import draw_views


@pytest.mark.parametrize("window", [1, 2, 16, 128])
def test_views_share_their_overlap_and_stay_inside_the_series(window):
    generator = torch.Generator().manual_seed(window)
    extremes = [torch.full((5, 64), x) for x in (2**-24, 1 - 2**-24)]
    for draws in [*torch.rand(50, 5, 64, generator=generator), *extremes]:
        lengths = torch.randint(1, 300, (64,), generator=generator)
        views = draw_views(lengths, window, draws)
        (start_b, start_c, start_a), (end_b, end_c, end_a) = (
            views.starts,
            views.starts + views.lengths,
        )
        assert (start_b >= 0).all() and (end_c <= lengths).all()
        assert (end_c - start_b <= window).all() and (views.overlap >= 1).all()
        assert start_c.equal(start_a) and start_a.equal(start_b + views.lead)
        assert end_b.equal(end_a) and end_a.equal(start_a + views.overlap)
