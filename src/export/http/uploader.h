/* A destination that is a backend: encodes groups of parcels in its protocol, posts them, and judges the answers. */
#pragma once

#include "export/backends/protocol.h"
#include "export/outcome.h"

/* The size of a group. */
struct consignment {
    uint32_t parcels;
    uint32_t requests;
};

struct uploader;

struct uploader *uploader_new(const struct destination *destination, GError **error); /* borrows it */
void uploader_free(struct uploader *uploader);

/* Sends one request of the group that `rest` starts with. One past its last counts as sent. */
struct outcome uploader_send(struct uploader *uploader, struct parcel_group rest, uint32_t request,
                             struct consignment *size);

void uploader_forget(struct uploader *uploader); /* what it keeps of a batch, before that is freed */
void uploader_disconnect(struct uploader *uploader);
void uploader_cancel(struct uploader *uploader); /* from any thread: this upload and all later ones fail at once */
