#include "profile/transform/step_variance.h"

#include "profile/labels.h"
#include "profile/variance.h"
#include "util/interner.h"

#define ROUNDING 1e-12 /* of a double, with room to spare: a lone period is left as it is */

static const char *const TYPES[] = {TYPE_ALLOCATIONS, TYPE_ALLOCATED_BYTES};

struct process {
    double allocations;
    double in_input;
    uint32_t input;
};

/* One type of a merged sample, as far as it is from one process. */
struct cell_key {
    uint32_t sample;
    uint32_t type; /* its index in TYPES */
    const struct process *process;
};

struct cell {
    double variance;
    double per_allocation; /* the sum of each input's variance over the process's allocations in it */
};

struct step_variances {
    struct interner *processes; /* a pid and a host → struct process */
    struct interner *cells;     /* struct cell_key → struct cell */
    const struct profile *profile;
    uint32_t host;
    uint32_t input;
    struct variance_columns columns[G_N_ELEMENTS(TYPES)]; /* of that profile */
};

struct step_variances *step_variances_new(void)
{
    struct step_variances *self = g_new0(struct step_variances, 1);
    self->processes = interner_new_map(sizeof(struct process));
    self->cells = interner_new_map(sizeof(struct cell));
    return self;
}

void step_variances_free(struct step_variances *self)
{
    interner_free(self->cells);
    interner_free(self->processes);
    g_free(self);
}

static struct process *process_of(struct step_variances *self, const struct sample *sample)
{
    const struct label *pid = profile_find_label(self->profile, sample, LABEL_PID);
    return interner_value_for(self->processes, (int64_t[]){pid ? pid->number : 0, self->host}, 2 * sizeof(int64_t));
}

static void find_columns(struct variance_columns *columns, const struct profile *profile)
{
    for (size_t type = 0; type < G_N_ELEMENTS(TYPES); type++)
        columns[type] = variance_columns_of(profile, TYPES[type], VARIANCE_STEP);
}

void step_variances_begin(struct step_variances *self, const struct profile *profile, uint32_t host)
{
    self->profile = profile;
    self->host = host;
    self->input++;
    find_columns(self->columns, profile);
    int column = profile_find_type(profile, TYPE_ALLOCATIONS);
    for (uint32_t number = 0; column >= 0 && number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        if (sample.values[column] <= 0)
            continue;
        struct process *process = process_of(self, &sample);
        process->in_input = (process->input == self->input ? process->in_input : 0) + (double)sample.values[column];
        process->input = self->input;
        process->allocations += (double)sample.values[column];
    }
}

void step_variances_add(struct step_variances *self, const struct sample *sample, uint32_t number)
{
    for (uint32_t type = 0; type < G_N_ELEMENTS(TYPES); type++) {
        double variance = variance_in(&self->columns[type], sample);
        const struct process *process = variance > 0 ? process_of(self, sample) : NULL;
        if (!process || process->input != self->input)
            continue;
        struct cell_key key = {number, type, process};
        struct cell *cell = interner_value_for(self->cells, &key, sizeof(key));
        cell->variance += variance;
        cell->per_allocation += variance / process->in_input;
    }
}

void step_variances_finish(const struct step_variances *self, struct profile *merged, double room)
{
    struct variance_columns columns[G_N_ELEMENTS(TYPES)];
    find_columns(columns, merged);
    for (uint32_t number = 0; number < interner_count(self->cells); number++) {
        const struct cell_key *key = interner_get(self->cells, number, &(size_t){0});
        const struct cell *cell = interner_value(self->cells, number);
        double added = cell->per_allocation * key->process->allocations - cell->variance;
        if (added >= MAX(columns[key->type].small.unit, cell->variance * ROUNDING))
            room -= variance_add(merged, key->sample, &columns[key->type], added, room);
    }
}
