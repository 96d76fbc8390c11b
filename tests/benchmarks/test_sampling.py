from benchmarks.sampling import PEER, Point, draw

POINTS = [Point("ours", 10.0, 1.4, True), Point("twin", 30.0, 1.38, False)]


def test_the_plot_tells_spiking_from_dense_and_draws_a_peer_without_a_loss_as_a_line():
    (axes,) = draw(POINTS, 100.0, 1.36).axes
    drawn = {dots.get_label(): dots.get_offsets().tolist() for dots in axes.collections}
    assert drawn == {"spiking": [[10, 1.4]], "dense": [[30, 1.38], [100, 1.36]]}
    (line,) = draw(POINTS, 100.0, None).axes[0].lines
    assert (line.get_label(), line.get_xdata()[0]) == (PEER, 100)
