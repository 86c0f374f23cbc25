"""Names for runs that were given none."""

import random

_ADJECTIVES = (  # noqa: SIM905
    "amber bold brave brisk calm clear cool deep eager early fair fast fine firm fleet fresh glad"
    " grand hardy jolly keen kind light lively lucky merry mild neat noble proud quick quiet ready"
    " royal salty sharp sleek snug spry steady stout sunny swift tidy trim warm wise young"
).split()
_NOUNS = (  # noqa: SIM905
    "anchor barge bay beacon brig buoy canoe cape clipper compass coral cove cutter dinghy dock"
    " dory ferry fjord gannet gull harbor haven heron inlet jetty kayak keel ketch lagoon marlin"
    " mast otter pier puffin quay raft reef rudder sail seal skiff sloop tern tide tug wharf yawl"
).split()


def made_up_name(seed: str) -> str:
    """Such as `brisk-heron-417`: one of two million."""
    chance = random.Random(seed)
    return f"{chance.choice(_ADJECTIVES)}-{chance.choice(_NOUNS)}-{chance.randint(1, 999)}"
