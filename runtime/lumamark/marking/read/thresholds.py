"""Every threshold by which the search decides, with its unit, its effect and its origin.

A *score* is the pilots' agreement with a guess, in standard deviations of chance. A mark that only just reads
scores about 7. *Evidence* is score² / 2 less the natural log of the number of guesses that chance had: roughly
the log odds of a mark. A *step* is half an octave of the tile's size; above 0 it is enlarged, as in a crop.

An origin is "derived" from the arithmetic of chance, "tuned" by trial on copies from the attack suite, or a
"budget" of time, memory or tag checks. No threshold here can make a wrong ID pass but MAX_TAG_CHECKS.
"""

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
QUICK_EVIDENCE = -1.0  # for a fit and short lists. Tuned
PATIENT_EVIDENCE = 0.5  # for the best guess of a stage to be tried with perspective. Tuned
CONVINCING_EVIDENCE = 3.0  # for long lists, and for a collage's window to be read. Tuned

# Whether a mark is there although no tag checks, so that a stamp is refused. Both bounds hold for any picture.
# The tile's pilots have no such bound: a picture that repeats itself can give them any evidence.
SEEN_COARSE_EVIDENCE = 16.0  # of the coarse layer's pilots. Derived: under 1e-7 a search
SEEN_CODE_EVIDENCE = (
    10.0  # of a decoded word, as at about -0.3 dB. Derived: under 5e-5 a decoding, were it perfect
)

# Ranking and refining guesses
PILOT_CAP = 3.0  # times the noise's amplitude: one loud peak, as from a fence, proves nothing. Tuned
UNTURNED_PRIOR = 3.0  # log odds, since most copies are neither turned nor mirrored. Tuned
BENT_GAIN = 14.0  # score²; derived: perspective's 4 or 5 further parameters gain this by chance once in 100
STRETCH_GAIN = 12.0  # score², for the coarse layer to report a stretch. Derived likewise, among 81 ratios
REDRAW_GAIN = 0.7  # score; while a straightened view gains this much, it is straightened again. Tuned

# Where the search looks
CROP_STEPS = (0, 1, 2, 3, 4)  # derived: a crop to 4% of the area enlarges the tile five times
SCALE_REACH = 0.21  # natural log of the tile's size within a view. Derived: half a step, and a little
STRETCH_REACH = 0.42  # the same for each axis alone. Budget
SKEW_REACH = 0.3  # natural log of the aspect ratio of a picture that was stretched and then turned. Budget
SHEAR_REACH = 0.08  # relative stretch in any direction, in the middle of a close-up. Budget
FLAT_SIDE = 320  # view pixels over which a close-up's perspective is nearly affine. Tuned
OUTLINES = 6  # quadrilaterals that are straightened and searched. Budget
MIN_ZOOM = 0.2  # picture pixels to a view's pixel; below it, the tile's bands are gone. Tuned
MIN_INSET_ZOOM = 0.45  # the same, for a picture that fills part of the frame. Tuned
MIN_COLLAGE_ZOOM = 0.35  # the same in a collage: a photo about 250 px wide. Budget
MIN_VIEW_SIDE = 32  # pixels. Derived: one block of a fit

# Runs of frames. Agreement is between soft bits and a code word, in standard deviations of chance.
MEMORY_FRAMES = 32  # over which a pooled frame's weight falls to 1/e. Budget
POOLING_AGREEMENT = 3.0  # for an earlier frame's soft bits to be added. Derived: 1 in 700
OWN_AGREEMENT = 3.5  # for a frame to be given the ID that its pool reads. Derived: 1 in 4,000
STRANGER_AGREEMENT = 1.0  # below it, the pool is of another picture and is forgotten. Derived: 5 in 6
PRESENCE_AGREEMENT = (1.5, 4.0)  # the range of the bar by which a mark is followed through a video. Tuned
