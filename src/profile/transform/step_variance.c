#include "profile/transform/step_variance.h"

#include "profile/analysis/sampling_error.h"
#include "profile/labels.h"
#include "util/interner.h"

struct process {
    double allocations;
    double in_input;
    uint32_t input;
};

/* One column of a merged sample, as far as it is from one process. */
struct cell_key {
    uint32_t sample;
    uint32_t column;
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
    uint64_t types; /* a bit for each of the profile's that is a step variance */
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

void step_variances_begin(struct step_variances *self, const struct profile *profile, uint32_t host)
{
    *self = (struct step_variances){self->processes, self->cells, profile, host, self->input + 1, 0};
    int column = profile_find_type(profile, TYPE_ALLOCATIONS);
    for (uint32_t type = 0; column >= 0 && type < profile_types(profile)->len; type++)
        self->types |= (uint64_t)g_str_has_suffix(profile_type_name(profile, type), STEP_VARIANCE_SUFFIX) << type;
    for (uint32_t number = 0; self->types && number < profile_sample_count(profile); number++) {
        struct sample sample = profile_sample(profile, number);
        if (sample.values[column] <= 0)
            continue;
        struct process *process = process_of(self, &sample);
        process->in_input = (process->input == self->input ? process->in_input : 0) + (double)sample.values[column];
        process->input = self->input;
        process->allocations += (double)sample.values[column];
    }
}

void step_variances_add(struct step_variances *self, struct copier *copier, const struct sample *sample,
                        uint32_t number)
{
    for (uint64_t types = self->types; types; types &= types - 1) {
        uint32_t type = (uint32_t)__builtin_ctzll(types);
        const struct process *process = sample->values[type] > 0 ? process_of(self, sample) : NULL;
        if (!process || process->input != self->input)
            continue;
        struct cell_key key = {number, copier_column(copier, type), process};
        struct cell *cell = interner_value_for(self->cells, &key, sizeof(key));
        cell->variance += (double)sample->values[type];
        cell->per_allocation += (double)sample->values[type] / process->in_input;
    }
}

void step_variances_finish(const struct step_variances *self, struct profile *merged, double room)
{
    for (uint32_t number = 0; number < interner_count(self->cells); number++) {
        const struct cell_key *key = interner_get(self->cells, number, &(size_t){0});
        const struct cell *cell = interner_value(self->cells, number);
        double added = CLAMP(cell->per_allocation * key->process->allocations - cell->variance, 0, room);
        profile_add_value(merged, key->sample, key->column, (int64_t)added);
        room -= added;
    }
}
