"""Does X still matter for Y once Z is accounted for?"""
