"""Those that several of these routes take."""

from dataclasses import replace

from ledgerfold.api.dao.forms import address_parameter, number_parameter

BEFORE = replace(number_parameter("before"), refuses_empty=True)
OWNER = replace(address_parameter("address"), required=True)
