/* What ends a run or a load early. */
#include "base/stop.h"

#include "base/clock.h"

double tn_stop_begin(tn_stop *stop, const char *work, double timeout)
{
    double now = tn_now_ms();
    atomic_store_explicit(&stop->reason, TN_OK, memory_order_relaxed);
    stop->work = work;
    stop->timeout = timeout;
    stop->deadline_ms = now + timeout * 1e3;
    stop->next_poll_ms = now + TN_POLL_MS;
    stop->caller = pthread_self();
    return now;
}

void tn_stop_extend(tn_stop *stop)
{
    stop->deadline_ms = tn_now_ms() + stop->timeout * 1e3;
}

static tn_status find_reason(tn_stop *stop)
{
    if (atomic_load_explicit(&stop->cancelled, memory_order_relaxed))
        return TN_CANCELLED;
    if (stop->timeout == 0 && !stop->poll)
        return TN_OK;
    double now = tn_last_tick_ms();
    if (stop->timeout > 0 && now > stop->deadline_ms)
        return TN_LIMIT;
    if (!stop->poll || !pthread_equal(pthread_self(), stop->caller) || now < stop->next_poll_ms)
        return TN_OK;
    bool goes_on = stop->poll(stop->poll_context);
    stop->next_poll_ms = tn_last_tick_ms() + TN_POLL_MS;
    return goes_on ? TN_OK : TN_CANCELLED;
}

bool tn_stop_is_due(tn_stop *stop)
{
    if (!stop)
        return false;
    if (atomic_load_explicit(&stop->reason, memory_order_relaxed) != TN_OK)
        return true;
    tn_status reason = find_reason(stop);
    if (reason != TN_OK)
        atomic_store(&stop->reason, reason);
    return reason != TN_OK;
}

tn_status tn_stop_check(tn_stop *stop, tn_error *err)
{
    if (!tn_stop_is_due(stop))
        return TN_OK;
    if (atomic_load(&stop->reason) == TN_CANCELLED)
        return tn_fail(err, TN_CANCELLED, "%s was cancelled", stop->work);
    return tn_fail(err, TN_LIMIT,
                   "%s passed its timeout of %g s; if it needs longer, raise --timeout", stop->work,
                   stop->timeout);
}
