"""Every threshold by which the search decides, with its unit, its effect and its origin.

A *score* is the pilots' agreement with a guess, in standard deviations of chance. A mark that only just reads
scores about 7. *Evidence* is score² / 2 less the natural log of the number of guesses that chance had: roughly
the log odds of a mark. A *step* is half an octave of the tile's size; above 0 it is enlarged, as in a crop.

An origin is "derived" from the arithmetic of chance or of a camera, "tuned" by trial on the attack suite or the
ray-cast webcam, "chosen" by judgement and not varied, or a "budget" of time, memory or tag checks. No threshold
here can make a tag pass that should not but MAX_TAG_CHECKS.
"""

from typing import NamedTuple


class Window(NamedTuple):
    """A square of a view that is straightened for each tilt of a print."""

    side: int  # in its own pixels
    pixel: float  # their size in the view's
    sizes: tuple[float, float]  # of the tile in the view, that are sought


# Tag checks
MAX_TAG_CHECKS = 1000  # in one verdict. Derived: a false accept is at most 1000 / 2^40 = 9.1e-10 likely
RESERVED_CHECKS = 200  # only for short lists, so that early wrong guesses cannot starve a right one. Budget
SHORT_LISTS = (4, 4, 4)  # code words tried for 8, 16 and 32 bytes. Budget
LONG_LISTS = (128, 48, 24)  # the same, for a convincing guess. Budget
SNR_PER_BIT = 2.0  # power ratio at which half of all code words decode: a margin of 0 dB. Tuned

# Whether a guess is read at all
COARSE_SCORE = 4.0  # derived: chance passes it on 1 picture in 150, among 216 poses and steps
COARSE_STRETCHED_SCORE = 5.2  # derived: 1 in 500, with 81 aspect ratios for each
ALIGNED_SCORE = 3.0  # derived: 1 in 700, with no geometry to choose
HOPELESS_EVIDENCE = -4.0  # below it, the shift is not worked out. Derived: that adds under 2.5
QUICK_EVIDENCE = 1.5  # for a fit and short lists. Tuned: about 1 chance guess in 18 passes it
LUCK_OF_KEYS = 0.75  # times the log of the number of keys, added to the bars for trying a guess. Budget
PATIENT_EVIDENCE = 2.5  # for the best guess of a stage to be grown. Tuned
# Of a fitted guess, for patience. Derived: chance gives 4.6 at its best shift
FOLDED_SCORE = 5.0
HURRIED_EVIDENCE = 9.0  # the same in the quick search, which every checked stamp waits for. Budget
CONVINCING_EVIDENCE = 3.0  # for long lists, and for a collage's window to be read. Tuned

# Whether a mark is there although no tag checks, so that a stamp is refused. Both bounds hold for any picture.
# The tile's pilots have no such bound: a picture that repeats itself can give them any evidence.
SEEN_COARSE_EVIDENCE = 16.0  # of the coarse layer's pilots. Derived: under 1e-7 a search
# Of a decoded word, as at about -0.3 dB. Derived: under 5e-5 a decoding, were it perfect
SEEN_CODE_EVIDENCE = 10.0

# Ranking and refining guesses
PILOT_CAP = 3.0  # times the noise's amplitude: one loud peak, as from a fence, proves nothing. Tuned
UNTURNED_PRIOR = 3.0  # log odds, since most copies are neither turned nor mirrored. Tuned
SETTLED_SCORE = 14.0  # of a fit, for it to need no second start. Chosen: twice what a mark needs
# Within which a guess's data bins are heard too. Chosen: chance reaches about 7
DOUBTFUL_EVIDENCE = (-1.0, 14.0)
DATA_SCORE = 2.0  # what they score for a mark that only just reads. Tuned: from 1.5 to 5, by its bands
DATA_TILES = 6  # in a view, for the gaps between its bins to be resolved. Derived
BENT_GAIN = 3.0  # log odds by which a grown map must beat the affine one. Chosen
GROWN_EVIDENCE = 5.0  # for a grown map to be straightened and read. Chosen
STRETCH_GAIN = 12.0  # score², for the coarse layer to report a stretch. Derived: 1 in 25, among 81 ratios
# Ratio of log odds; while a straightened view gains this, it is straightened again. Chosen
REDRAW_GAIN = 1.15
REDRAWS = 3  # Budget

# Where the search looks. Sizes are the tile's in a view, as multiples of its own.
CROP_STEPS = (0, 1, 2, 3, 4)  # derived: a crop to 4% of the area enlarges the tile five times
SIZES = (0.81, 1.23)  # derived: half a step each way, and a little
STRETCHED_SIZES = (0.657, 1.522)  # the same for each axis alone. Budget
FIRST_SIZES = (0.81, 1.7)  # in the first view, which so reads a strong mark of the next step too. Budget
INSET_STEP = -1.35  # one view for all smaller tiles. Budget: the filter loses 2 dB at a size of 0.7
INSET_SIZES = (0.655, 1.3)  # derived: from the least that the format promises, up to the next view's
STRETCHED_INSET_SIZES = (0.56, 1.3)  # Budget
# Natural log of the aspect ratio of a picture that was stretched, then turned. Budget
TURNED_STRETCH_REACH = 0.3
# Natural log of the stretch in any direction, within a window. Derived: a turn of 45 degrees
SKEW_REACH = 0.36
REPEAT_SIZES = (0.6, 1.7)  # of each side of a tile that is found by its repeats. Chosen
OUTLINES = 4  # quadrilaterals that are straightened and searched. Budget
# Of an outline, for it to be searched. Tuned: a print's was 0.09 before blinds, and else 0.13
MIN_CLARITY = 0.06
RIVAL_SIZE = 0.75  # at which all but the clearest are drawn. Budget
MIN_OUTLINE_ZOOM = 0.3  # picture pixels to a tile's pixel: a photo about 210 px wide. Chosen
MIN_ZOOM = 0.2  # picture pixels to a view's pixel; below it, the tile's bands are gone. Tuned
MIN_INSET_ZOOM = 0.4  # the same, for a picture that fills part of the frame. Tuned
MIN_COLLAGE_ZOOM = 0.45  # the same in a collage, whose finest view so reaches a photo 200 px wide. Budget
COLLAGE_STEPS = (2, 1, 0, -2, -4)  # the last reaches about forty photos in one frame. Budget
COLLAGE_SIZES = (0.575, 1.23)  # derived: in a view with none at the next finer step
# Pixels. A smaller view is searched in finer steps, as a crop leans on the finest pilots. Budget
SMALL_SIDE = 320
MIN_VIEW_SIDE = 32  # pixels. Derived: one block of a fit

# Runs of frames. Agreement is between soft bits and a code word, in standard deviations of chance.
MEMORY_FRAMES = 32  # over which a pooled frame's weight falls to 1/e. Budget
POOLING_AGREEMENT = 3.0  # for an earlier frame's soft bits to be added. Derived: 1 in 700
OWN_AGREEMENT = 5.0  # for a frame to be given the ID that its pool reads. Derived: 1 in 3 million
STRANGER_AGREEMENT = 1.0  # below it, the pool is of another picture and is forgotten. Derived: 5 in 6
HELD_MARGIN = 0.2  # of each side of a frame, that is left out where a print has no clear outline. Chosen
TRACKED_FEATURES = (10, 150)  # the fewest that must agree on a motion, and the most followed. Chosen
TRACKED_PIXELS = 2.5  # of the working grid, within which they agree. Chosen
TRACKED_CORRELATION = 0.3  # of a frame's detail with the mean's, for it to be the same print. Chosen
INSET_SHARE = 0.7  # of a frame; a smaller region is cut out before its agreement is taken. Chosen
GLIMPSE_EVIDENCE = 6.0  # in one frame of a recording, for the next to be searched alone too. Chosen
PRESENCE_AGREEMENT = (1.5, 4.0)  # the range of the bar by which a mark is followed through a video. Tuned

# Outlines, in pixels of the frame's working grid. Support is the share of a side that lies on an edge.
EDGE_CONTRAST = 1.5  # grey levels a pixel. Chosen
EDGE_PIECE = 8  # pixels in the shortest straight run that counts as part of a side. Chosen
EDGE_SCATTER = 0.4  # standard deviation of a piece's end about its side. Chosen
BOWED_SLACK = 0.15  # more for a curved side, which is not quite a parabola. Tuned
EDGE_GAP = 120  # the longest break in a side, as under a thumb. Chosen
EDGE_BOW = 2.5e-4  # per pixel: standard deviation of a side's x² term. Derived: a print curled by 5%
EDGE_CURVES = 96  # kept in each direction. Budget
OUTLINE_POSTS = 12  # the best sides between each top and bottom that are tried in pairs. Budget
MIN_OUTLINE_SIDE = 0.14  # of the frame's geometric mean side. Budget
MAX_CONVERGENCE = 0.6  # difference in slope between opposite sides. Chosen
CHANCE_SUPPORT = 0.5  # a side with more adds to an outline's score. Chosen
WEAKEST_SIDE = 0.25  # support. Chosen
BORDER_SUPPORT = 0.45  # that the frame's own border is given. Chosen
OVERRUN_PIXELS = (3, 27)  # past a corner, where a side should have ended. Chosen
OVERRUN_COST = 0.9  # the share of its score that a side loses if it runs on at both ends. Chosen
RIVAL_OUTLINE = 0.3  # the share of the clearest outline's score that another needs. Budget
SAME_OUTLINE = 4  # outlines whose corners are all this near count as one. Chosen

# Growing a guess. Lengths are view pixels; a spread is a standard deviation, 256 pixels from the seed.
SEED_ERROR = 1.0  # of a seed's map within its patch. Chosen
TILT_SPREAD = 25.0  # of perspective. Derived: a print turned by 20 degrees, a focal length away
BEND_SPREADS = (5.0, 5.0, 1.2, 0.3)  # radial cubes, squares, other cubes, fourth powers. Derived: a 5% curl
GROWTH_REACH = 6.0  # a block whose place is less sure than this is not measured. Derived: the slowest pilots
GROWTH_CAUTION = 0.6  # the share of the data's precision that the next round's weights rely on. Chosen
GROWTH_ROUNDS = 30  # Budget
GROWING_GAIN = 16.0  # log odds, below which a growth is given up after five rounds. Chosen
LOCAL_EVIDENCE = -1.5  # for a window's guess to be grown. Tuned
WINDOW_SIDE = 112  # in its own pixels. Budget
# The step, the size of a pixel and the count of the windows that are searched for any affine map. Large ones suit a
# sheared copy, and small ones a perspective that no camera gives. Budget
WINDOWS = ((0, 1.6, 1), (1, 1.6, 1), (0, 1.0, 2), (1, 1.0, 1), (2, 1.0, 1))

# A camera's view of a print. A slope is the tangent of the print's tilt.
FOCAL_LENGTH = 0.78  # of the frame's longer side. Chosen: a webcam's 65 degrees
TILT_REACH = 0.42  # slope. Budget
TILT_STEP = 0.122  # slope. Derived: the nearest tilt leaves about half a pixel of error in a window
CLOSE_WINDOW = Window(105, 2.4, (0.85, 1.7))  # Tuned
INSET_WINDOW = Window(158, 2.4, (0.75, 1.4))  # Tuned
# The change of a print's height from its sides to its middle that counts as one. Chosen
CURLS = (0.012, 0.15)
# Edges do not show how a curl slides the picture along them. That has a part that leans to one side, which depends on
# the lens, and a part that swells from the middle, which depends on the paper. These shares of each are tried. Derived
CURL_SHARES = ((1, 1), (0, 0), (0.6, 0.75), (1.4, 1.25), (1, 0.7), (1, 1.3))
CURLED_CLARITY = 0.18  # of an outline, for more than the first of these to be tried. Budget

# Bands, in cycles a tile: where a response that the pilots may choose falls to a half.
BAND_EDGES = (19, 23, 28, 35, 48, 1000)  # Chosen
SHAKEN_BAND_EDGES = (20, 36)  # along a shake, and across it. Chosen

# Hints. A pair is for a frame in which no mark was seen, and for one in which one was.
# For a mark to count as seen. Chosen: chance gives up to about 7
HINT_EVIDENCE = 9.0
DARK_LEVEL = 40  # of 255, under which nearly all of the middle lies. Chosen
GLARE_LEVEL = 245  # of 255. Chosen
GLARE_RIM_LEVEL = 215  # of 255: just outside a reflection it is still this bright. Chosen
GLARE_SHARES = (0.3, 0.12)  # of the middle of the frame. Chosen
FAR_ZOOM = 0.75  # picture pixels to a tile's pixel: a 3:2 print 530 px wide. Chosen
CLOSE_SHARE = 0.15  # of the stamped picture, that the frame shows. Chosen
BLURS = (2.2, 1.5)  # standard deviations, in pixels of the working grid. Chosen
# Score for each pixel of an outline's sides, at most 0.5, for it to be taken for a print. Chosen
HELD_CLARITY = 0.25
