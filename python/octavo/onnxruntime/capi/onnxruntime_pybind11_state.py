"""Octavo has one kind of error, so each of these catches them all."""

from octavo import Error

Fail = Error
InvalidArgument = Error
InvalidGraph = Error
InvalidProtobuf = Error
NoSuchFile = Error
RuntimeException = Error
