"""The units and currencies in which a number is compared."""

from decimal import Decimal
from typing import NamedTuple


class Unit(NamedTuple):
    """`size` is the unit in the smallest usual one of its `dimension`. Each currency is a dimension of its own."""

    dimension: str
    size: Decimal


# A dimension, a size, and the spellings. The plural of a spelling of four letters or more needs no entry.
# "5 pounds" must agree with both "£5" and "5 lb", so those are one unit.
_TABLE = """
percent     1          % percent pct
dollar      1          $ usd dollar
dollar      0.01       ¢ cent
euro        1          € eur euro
pound       1          £ gbp pound lb lbs
yen         1          ¥ jpy yen cny yuan
rupee       1          ₹ inr rupee
franc       1          chf franc
length      0.000001   nm nanometre nanometer
length      0.001      μm micron
length      1          mm millimetre millimeter
length      10         cm centimetre centimeter
length      1000       m metre meter
length      1000000    km kms kilometre kilometer
length      25.4       inch inches
length      304.8      ft foot feet
length      914.4      yd yard
length      1609344    mi mile
mass        0.001      mcg μg ug microgram
mass        1000000000 tonne
mass        28349.5    oz ounce
mass        1          mg milligram
mass        1000       g gram gramme
mass        1000000    kg kgs kilo kilogram
volume      1          ml millilitre milliliter
volume      10         cl centilitre centiliter
volume      1000       l litre liter
time        1          ms millisecond
time        1000       sec secs second
time        60000      min mins minute
time        3600000    h hr hrs hour
time        86400000   day days
time        604800000  week
months      1          month
months      12         yr yrs year
celsius     1          °c celsius
fahrenheit  1          °f fahrenheit
speed       1          km/h kph kmh
speed       1.609344   mph
power       1          kw kilowatt
power       0.001      watt
power       1000       mw megawatt
bytes       1          kb kilobyte
bytes       1000       mb megabyte
bytes       1000000    gb gigabyte
bytes       1000000000 tb terabyte
"""
_SHORTEST_WITH_A_PLURAL = 4


def _read_table() -> dict[str, Unit]:
    units: dict[str, Unit] = {}
    for line in _TABLE.strip().splitlines():
        dimension, size, *spellings = line.split()
        plurals = [spelling + "s" for spelling in spellings if len(spelling) >= _SHORTEST_WITH_A_PLURAL]
        units |= dict.fromkeys(spellings + plurals, Unit(dimension, Decimal(size)))
    return units


UNITS = _read_table()
"""By lower-case spelling."""
CURRENCY_MARKS = ("$", "€", "£", "¥", "₹", "usd", "eur", "gbp", "jpy", "cny", "inr", "chf")
"""The spellings that stand before their number."""
