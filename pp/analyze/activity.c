// SPDX-License-Identifier: GPL-2.0-or-later
#include "pp/analyze/activity.h"

#include "pp/load/session.h"

/* With the heading and the last lines, they fit a screen of 24. */
#define MOST_ROWS 19
/* A stretch stands out at this many times the usual rate, and with this many samples. */
#define SPIKE_FACTOR 1.5
#define SPIKE_SAMPLES 20

/* One step of the grid on which the periods lie. */
struct cell {
	struct pp_amount amount;
	int64_t recorded_ns;
};

struct grid {
	const struct pp_model *model;
	int64_t start_ns, step_ns;
	OP_VECTOR(struct cell) cells;
};

struct function_weight {
	const struct pp_symbol *symbol;
	const struct pp_image *program;
	/* Of the row's address. With 64 bits, the key has no padding on any machine. */
	uint64_t row;
	uint64_t weight;
};

void pp_activity_deinit(struct pp_activity *activity)
{
	op_vector_deinit(&activity->rows);
}

static void grid_deinit(struct grid *grid)
{
	op_vector_deinit(&grid->cells);
}

static double rate_of(uint64_t weight, int64_t ns)
{
	return ns > 0 ? (double)weight * (double)OP_NS_PER_SECOND / (double)ns : 0;
}

static double cell_rate(const struct grid *grid, const struct cell *cell)
{
	/* A run's first or last moment may hold a single sample, which is no peak. */
	return rate_of(cell->amount.weight, OP_MAX(cell->recorded_ns, grid->step_ns / 2));
}

static bool counts(const struct pp_sample *sample)
{
	return !sample->column && !sample->place->symbol->excluded &&
	       !pp_is_idle_program(sample->program->stored);
}

static size_t cell_of(const struct grid *grid, const struct pp_sample *sample)
{
	struct op_period time = grid->model->periods.items[sample->period].time;
	int64_t middle_ns = time.start_ns + (time.end_ns - time.start_ns) / 2;

	return OP_MIN((size_t)(OP_MAX(middle_ns - grid->start_ns, 0) / grid->step_ns),
		      grid->cells.count - 1);
}

/* Runs of several sessions or machines can overlap, and time counts once. */
static void add_recorded(struct grid *grid, int64_t start_ns, int64_t end_ns)
{
	for (size_t i = 0; i < grid->cells.count; i++) {
		int64_t from_ns = grid->start_ns + (int64_t)i * grid->step_ns;
		int64_t shared_ns =
			OP_MIN(end_ns, from_ns + grid->step_ns) - OP_MAX(start_ns, from_ns);
		int64_t *recorded_ns = &grid->cells.items[i].recorded_ns;

		*recorded_ns = OP_MIN(*recorded_ns + OP_MAX(shared_ns, 0), grid->step_ns);
	}
}

/* The periods leave out the time in which nothing was sampled, and the runs do not. */
static struct pp_time_span find_extent(const struct pp_model *model, int64_t *longest_ns)
{
	struct pp_time_span extent = { INT64_MAX, 0 };

	op_vector_for_each(period, &model->periods) {
		extent.start_ns = OP_MIN(extent.start_ns, period->time.start_ns);
		extent.end_ns = OP_MAX(extent.end_ns, period->time.end_ns);
		*longest_ns = OP_MAX(*longest_ns, period->time.end_ns - period->time.start_ns);
	}
	op_vector_for_each(session, &model->sessions.all) {
		op_vector_for_each(part, &session->covered) {
			extent.start_ns = OP_MIN(extent.start_ns, part->start_ns);
			extent.end_ns = OP_MAX(extent.end_ns, part->end_ns);
		}
	}
	extent.start_ns = OP_MAX(extent.start_ns, 0);
	extent.end_ns = OP_MIN(OP_MAX(extent.end_ns, extent.start_ns), INT64_MAX / 2);
	return extent;
}

static struct op_error *fill_grid(struct grid *grid, struct pp_activity *activity)
{
	const struct pp_model *model = grid->model;
	int64_t longest_ns = 0;
	struct pp_time_span extent = find_extent(model, &longest_ns);
	int64_t length_ns = extent.end_ns - extent.start_ns;

	/* Slices end on the wall clock's seconds, give or take the rounding of their times. */
	grid->step_ns = OP_MAX(pp_periods_grid_ns(length_ns),
			       pp_round_step_ns(longest_ns - longest_ns / 10, 0));
	activity->step_ns = pp_round_step_ns(length_ns / (MOST_ROWS - 1), grid->step_ns);
	grid->start_ns = extent.start_ns - extent.start_ns % activity->step_ns;
	do
		OP_TRY(op_vector_push(&grid->cells, (struct cell){ 0 }));
	while (grid->start_ns + (int64_t)grid->cells.count * grid->step_ns < extent.end_ns);
	op_vector_for_each(session, &model->sessions.all)
		op_vector_for_each(part, &session->covered)
			add_recorded(grid, part->start_ns, part->end_ns);
	op_vector_for_each(sample, &model->samples)
		if (counts(sample))
			pp_amount_add(&grid->cells.items[cell_of(grid, sample)].amount,
				      sample->amount);
	return NULL;
}

/* The cells from `first` up to `end`. */
static struct pp_activity_row sum_cells(const struct grid *grid, size_t first, size_t end)
{
	struct pp_activity_row row = { .span = { grid->start_ns + (int64_t)first * grid->step_ns,
						 grid->start_ns + (int64_t)end * grid->step_ns } };

	for (size_t i = first; i < OP_MIN(end, grid->cells.count); i++) {
		const struct cell *cell = &grid->cells.items[i];

		row.recorded_ns += cell->recorded_ns;
		row.weight += cell->amount.weight;
		row.peak_rate = OP_MAX(row.peak_rate, cell_rate(grid, cell));
	}
	row.rate = rate_of(row.weight, OP_MAX(row.recorded_ns, grid->step_ns / 2));
	row.peak_rate = OP_MAX(row.peak_rate, row.rate);
	return row;
}

static int compare_rates(const void *left, const void *right)
{
	return OP_COMPARE(*(const double *)left, *(const double *)right);
}

/*
 * The outermost cell, from `peak` in one direction, up to which the rates exceed `least` by the
 * most in sum. So a short dip does not end a spike.
 */
static size_t reach(const struct grid *grid, size_t peak, bool forwards, double least)
{
	size_t best = peak;
	double sum = 0, best_sum = 0;

	for (size_t i = peak; forwards ? ++i < grid->cells.count : i-- > 0;) {
		sum += cell_rate(grid, &grid->cells.items[i]) - least;
		if (sum > best_sum) {
			best = i;
			best_sum = sum;
		}
	}
	return best;
}

static struct op_error *find_spike(const struct grid *grid, struct pp_activity *activity)
{
	OP_SCOPED(op_vector_deinit) OP_VECTOR(double) rates = { 0 };
	const struct cell *cells = grid->cells.items, *peak = cells;

	op_vector_for_each(cell, &grid->cells) {
		if (cell->recorded_ns)
			OP_TRY(op_vector_push(&rates, cell_rate(grid, cell)));
		if (cell_rate(grid, cell) > cell_rate(grid, peak))
			peak = cell;
	}
	op_vector_sort(&rates, compare_rates);
	activity->usual_rate = rates.count ? rates.items[(rates.count - 1) / 2] : 0;

	double least = activity->usual_rate + (cell_rate(grid, peak) - activity->usual_rate) / 3;
	size_t first = reach(grid, (size_t)(peak - cells), false, least);
	size_t end = reach(grid, (size_t)(peak - cells), true, least) + 1;
	uint64_t samples = 0;

	for (size_t i = first; i < end; i++)
		samples += cells[i].amount.samples;
	if (samples >= SPIKE_SAMPLES && cell_rate(grid, peak) > SPIKE_FACTOR * activity->usual_rate)
		activity->spike = sum_cells(grid, first, end);
	return NULL;
}

static struct op_error *weigh_function(struct op_table *weights, const struct pp_sample *sample,
				       struct pp_activity_row *row)
{
	struct function_weight key = { sample->place->symbol, sample->program, (uintptr_t)row, 0 };
	struct function_weight *entry = op_table_insert(weights, &key, NULL);

	if (!entry)
		return op_error_no_memory();
	entry->weight += sample->amount.weight;
	if (entry->weight > row->symbol_weight) {
		row->symbol = key.symbol;
		row->program = key.program;
		row->symbol_weight = entry->weight;
	}
	return NULL;
}

struct op_error *pp_activity_measure(const struct pp_model *model, struct pp_activity *activity)
{
	OP_SCOPED(grid_deinit) struct grid grid = { .model = model };
	OP_SCOPED(op_table_deinit)
	struct op_table weights = OP_TABLE_INIT(struct function_weight, weight);

	activity->column = model->columns.items;
	OP_TRY(fill_grid(&grid, activity));

	size_t cells_in_row = (size_t)(activity->step_ns / grid.step_ns);

	for (size_t first = 0; first < grid.cells.count; first += cells_in_row)
		OP_TRY(op_vector_push(&activity->rows,
				      sum_cells(&grid, first, first + cells_in_row)));
	OP_TRY(find_spike(&grid, activity));
	op_vector_for_each(sample, &model->samples) {
		size_t cell = cell_of(&grid, sample);
		int64_t time_ns = grid.start_ns + (int64_t)cell * grid.step_ns;

		if (!counts(sample))
			continue;
		OP_TRY(weigh_function(&weights, sample,
				      &activity->rows.items[cell / cells_in_row]));
		if (time_ns >= activity->spike.span.start_ns &&
		    time_ns < activity->spike.span.end_ns)
			OP_TRY(weigh_function(&weights, sample, &activity->spike));
	}
	return NULL;
}
