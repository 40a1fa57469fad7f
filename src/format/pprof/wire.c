#include "format/pprof/wire.h"

bool wire_varint(struct wire *wire, uint64_t *value)
{
    *value = 0;
    const uint8_t *at = wire->at;
    for (unsigned int shift = 0; shift < 64 && at < wire->end; shift += 7) {
        *value |= (uint64_t)(*at & 0x7f) << shift;
        if (!(*at++ & 0x80)) {
            wire->at = at;
            return true;
        }
    }
    return false;
}

bool wire_next(struct wire *wire, struct wire_field *field)
{
    struct wire rest = *wire;
    uint64_t tag;
    if (!wire_varint(&rest, &tag) || tag >> 3 == 0)
        return false;
    *field = (struct wire_field){.number = tag >> 3, .type = tag & 7};

    uint64_t length = field->type == WIRE_64_BITS   ? sizeof(uint64_t)
                      : field->type == WIRE_32_BITS ? sizeof(uint32_t)
                                                    : 0;
    const uint8_t *start = rest.at;
    bool known = field->type == WIRE_VARINT      ? wire_varint(&rest, &field->value)
                 : field->type == WIRE_DELIMITED ? wire_varint(&rest, &length)
                                                 : length > 0;
    if (!known || length > (uint64_t)(rest.end - rest.at))
        return false;
    wire->at = rest.at + length;
    field->bytes = field->type == WIRE_DELIMITED ? rest.at : start;
    field->length = (size_t)(wire->at - field->bytes);
    return true;
}
