"""Pictures whose text matters."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tests.runtime.files.samples import photo


def voucher(name="Alice Jones", amount="EUR 10.00", face="astronaut"):
    backdrop = Image.fromarray(photo("rocket")).resize((1000, 640))
    image = Image.blend(backdrop, Image.new("RGB", backdrop.size, "white"), 0.5)
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, 1000, 100), fill=(20, 40, 120))
    draw.text((30, 20), "GIFT VOUCHER", font=ImageFont.load_default(56), fill="white")
    draw.text((330, 180), name, font=ImageFont.load_default(60), fill="black")
    draw.text((330, 300), amount, font=ImageFont.load_default(90), fill="black")
    image.paste(Image.fromarray(photo(face)).resize((260, 340)), (30, 150))
    return np.array(image)


def invoice(total="1,130.00", last_line="Signed: A. Jones"):
    image = Image.new("RGB", (900, 1270), (250, 250, 250))
    draw, rng = ImageDraw.Draw(image), np.random.default_rng(0)
    words = ["delivery", "of", "steel", "brackets", "to", "yard", "labour", "as", "agreed", "in", "March"]
    lines = [" ".join(rng.choice(words, rng.integers(6, 14))) for _ in range(30)]
    for number, line in enumerate([*lines, f"Total due: EUR {total}", "", "", last_line]):
        draw.text((80, 80 + 32 * number), line, font=ImageFont.load_default(18), fill="black")
    return np.array(image)


def forged(marked, original, changed):
    """Keep the marked pixels wherever the two agree."""
    return np.where((original != changed).any(2, keepdims=True), changed, marked)
