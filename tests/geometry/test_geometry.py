import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ptl_cli.geometry.homography import UNIT_SQUARE, Size, frame_corners, project, resize_matrix
from ptl_cli.geometry.poses import CameraTurns, CornerMoves, ProjectiveMnist, kept_in_frame
from ptl_cli.geometry.theta import matrix_from_theta, theta_from_matrix
from ptl_cli.images.warp import warp_image, warp_planes

SIZE = Size(90, 40)
pose_matrices = CornerMoves(0).matrices


def draw_poses(rng, count, strength):
    return CornerMoves(strength).draw(rng, count)


def test_a_pose_matrix_is_the_one_that_opencv_finds(rng):
    poses = draw_poses(rng, 50, 0.3)
    for pose, matrix in zip(poses, pose_matrices(poses, SIZE), strict=True):
        expected = cv2.getPerspectiveTransform(
            np.float32(frame_corners(SIZE)), np.float32(pose * SIZE - 0.5)
        )
        np.testing.assert_allclose(matrix, expected, rtol=1e-3, atol=1e-4)


def test_corners_move_uniformly_and_independently(rng):
    moves = (draw_poses(rng, 20_000, 0.2) - UNIT_SQUARE).reshape(-1, 8)
    assert 0.199 < np.abs(moves).max() <= 0.2
    np.testing.assert_allclose(np.cov(moves.T), np.eye(8) * 0.2**2 / 3, atol=5e-4)


def test_strong_poses_are_convex_and_not_mirrored(rng):
    for pose in np.float32(draw_poses(rng, 500, 0.9)):
        assert cv2.isContourConvex(pose)
        assert cv2.contourArea(pose, oriented=True) > 0


def test_kept_in_frame_moves_only_what_sticks_out(rng):
    poses = draw_poses(rng, 3000, 0.3)
    matrices = kept_in_frame(pose_matrices(poses, SIZE), SIZE, SIZE)
    kept = (project(matrices, frame_corners(SIZE)) + 0.5) / SIZE
    inside = ((poses >= 0) & (poses <= 1)).all(axis=(1, 2))
    assert np.abs(kept - 0.5).max() <= 0.5 + 1e-12
    assert inside.any()
    np.testing.assert_allclose(kept[inside], poses[inside])


def test_a_camera_sees_what_opencvs_pinhole_does(rng):
    camera = CameraTurns([[-60, 60], [-60, 60], [-180, 180], [20, 70]])
    poses, centre = camera.draw(rng, 20), (np.array(SIZE) - 1) / 2
    points = rng.uniform(0, SIZE, (9, 2))
    for (tilt, pan, roll, fov), matrix in zip(poses, camera.matrices(poses, SIZE), strict=True):
        focal = SIZE.width / 2 / np.tan(fov / 2)
        turn = Rotation.from_euler("yxz", [-pan, -tilt, -roll]).as_rotvec()
        lens = np.array([[focal, 0, centre[0]], [0, focal, centre[1]], [0, 0, 1]])
        plane = np.c_[points - centre, np.zeros(9)]
        expected, _ = cv2.projectPoints(plane, turn, np.array([0, 0, focal]), lens, None)
        np.testing.assert_allclose(project(matrix, points), expected[:, 0], atol=1e-6)


def test_projective_poses_have_the_benchmarks_ranges(rng):
    kind = ProjectiveMnist()
    poses = kind.draw(rng, 20_000)
    triangles = np.linalg.qr(poses[:, :2, :2])[1]
    across, down = abs(triangles[:, 0, 0]), abs(triangles[:, 1, 1])
    shear, reach = triangles[:, 0, 1] / down, abs(poses[:, 2, :2]).sum(axis=1) * 28 / 64
    drawn = [np.sqrt(across * down), np.sqrt(across / down), shear, reach]
    np.testing.assert_allclose(np.min(drawn, axis=1), [1, 1 / 1.5, -1.5, 0], atol=0.02)
    np.testing.assert_allclose(np.max(drawn, axis=1), [2, 1.5, 1.5, 0.8], atol=0.02)
    np.testing.assert_allclose(
        project(kind.matrices(poses, Size(28, 28)), np.full((1, 2), 13.5)), 31.5
    )


@pytest.mark.parametrize(
    "shape", [(1, 40, 90, 1, "u1"), (1, 1, 700, 3, "u1"), (3, 33, 20, 1, "f4")]
)
def test_the_compiled_warp_is_opencvs_to_within_rounding(rng, shape):
    images = rng.integers(0, 256, (40, *shape[:4])).astype(shape[4])
    size = Size.of(images[0, 0])
    matrices = pose_matrices(draw_poses(rng, 40, 0.45), size)
    horizon = [[1, 0, 0], [0, 1, 0], [-0.07, 0, 1]]
    matrices[:4] = np.eye(3), np.diag([0.1, 0.1, 1]), np.full((3, 3), np.nan), horizon
    plain, compiled = (
        warp_planes(images, matrices, Size(31, 47), 9, method)
        for method in ("bilinear", "compiled")
    )
    np.testing.assert_allclose(np.float32(compiled), plain, atol=1 if shape[4] == "u1" else 0.1)


def test_the_two_conventions_are_inverses(rng):
    matrices = pose_matrices(draw_poses(rng, 20, 0.2), SIZE)
    theta = theta_from_matrix(matrices, SIZE, Size(30, 70))
    np.testing.assert_allclose(matrix_from_theta(theta, SIZE, Size(30, 70)), matrices, atol=1e-9)


def test_one_lit_pixel_goes_where_the_matrix_says():
    image = np.zeros((5, 5, 1), np.uint8)
    image[1, 3] = 255
    warped = warp_image(image, np.array([[1.0, 0, -2], [0, 1, 3], [0, 0, 1]]))
    assert np.argwhere(warped[..., 0]).tolist() == [[4, 1]]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("shape", [(7, 1, 1), (1, 9, 2), (6, 5, 3), (4, 8, 4)])
def test_no_move_returns_the_input_exactly(shape, dtype, rng):
    image = (rng.random(shape) * 200).astype(dtype)
    assert np.array_equal(warp_image(image, pose_matrices(UNIT_SQUARE, Size.of(image))), image)


@pytest.mark.parametrize("scale", [0.9, 0.55, 0.3, 0.11, 0.04])
def test_a_blob_lands_within_a_twentieth_of_a_pixel_at_any_shrink(scale):
    y, x = np.mgrid[:801, :1003]
    blob = np.exp(-((x - 520.3) ** 2 + (y - 377.8) ** 2) / (2 * (1.5 / scale) ** 2))
    matrix = np.array([[scale, 0.1 * scale, 3], [-0.05 * scale, scale, 9], [2e-5, -1e-5, 1]])
    warped = warp_image(np.float32(blob)[..., None], matrix)[..., 0]
    centre = np.array([(warped * x).sum(), (warped * y).sum()]) / warped.sum()
    np.testing.assert_allclose(centre, project(matrix, np.array([[520.3, 377.8]]))[0], atol=0.05)


@pytest.mark.parametrize(
    "size", [Size(187, 187), Size(61, 61), Size(23, 23), Size(600, 47)], ids=str
)
def test_shrinking_is_filtered(size):
    stripes = np.zeros((600, 600, 1), np.uint8)
    stripes[::2] = 255
    matrix = resize_matrix(Size(600, 600), size)
    assert cv2.warpPerspective(stripes, matrix, size)[2:-2, 2:-2].std() > 60
    assert warp_image(stripes, matrix, size)[2:-2, 2:-2].std() < 30


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_a_constant_image_with_the_same_fill_stays_constant(channels, rng):
    image = np.full((40, 90, channels), 77, np.uint8)
    for scale, matrix in zip(
        [1, 0.5, 0.1], pose_matrices(draw_poses(rng, 3, 0.4), SIZE), strict=True
    ):
        assert (
            warp_image(image, np.diag([scale, scale, 1]) @ matrix, fill=[77] * channels) == 77
        ).all()


def test_invisible_colours_leave_no_fringe(rng):
    image = np.zeros((40, 90, 4), np.uint8)
    image[..., 1] = 255
    image[10:30, 20:70] = 255, 0, 0, 255
    warped = warp_image(image, pose_matrices(draw_poses(rng, 1, 0.2)[0], SIZE))
    assert ((warped[..., 3] > 0) & (warped[..., 3] < 255)).any()
    assert (warped[warped[..., 3] > 0][:, :3] == (255, 0, 0)).all()


def test_nothing_shows_beyond_the_horizon():
    white = np.full((100, 100, 1), 255, np.uint8)
    matrix = np.array([[1, 0, 50], [0, 1, 50], [0, 0, 1]]) @ np.array(
        [[0.1, 0, 0], [0, 0.1, 0], [0, -0.02, 1]]
    )
    assert cv2.warpPerspective(white, matrix, (100, 100))[:45].any()
    warped = warp_image(white, matrix)
    assert warped[55:].any()
    assert not warped[:45].any()


@pytest.mark.parametrize("matrix", [np.full((3, 3), np.nan), np.zeros((3, 3)), np.ones((3, 3))])
def test_a_broken_matrix_gives_the_fill(matrix):
    assert (warp_image(np.ones((4, 4, 1), np.float32), matrix, fill=[0.5]) == 0.5).all()


def test_a_panorama_past_opencvs_short_integers(rng):
    image = rng.integers(0, 256, (2, 40_000, 1), np.uint8)
    warped = warp_image(image, np.array([[1.0, 0, 5], [0, 1, 0], [0, 0, 1]]))
    assert np.array_equal(warped[:, 5:], image[:, :-5])
