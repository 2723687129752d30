"""What runs on the board. The host sends these modules over stdin, and nothing is installed.

They need Python 3.9 and import nothing else of this package. Only the worker uses numpy and TFLite.
"""
