"""DICOM over the network: a receiver for plans, and sending reports to an archive."""

from ioncheck.network.archive import send_reports
from ioncheck.network.peers import Archive, Tls
from ioncheck.network.receiver import Receiver

__all__ = ["Archive", "Receiver", "Tls", "send_reports"]
