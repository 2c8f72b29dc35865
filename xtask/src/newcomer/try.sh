#!/bin/sh
# As the newcomer: the README's two commands, or with no clone, what they come to with programs that were built elsewhere.
set -eux
if [ ! -d verbcheck ]; then
    bin/xtask setup guest >/dev/null
    exec bin/verbcheck run --guest rdma::atomics::equal_word_is_swapped
fi
cd verbcheck
sh ../first

# Where there is no NIC, the second must say so. A guest then lends it one.
status=0
sh ../second >../said 2>&1 || status=$?
tail -n 8 ../said
if [ $status != 0 ]; then
    [ $status = 2 ]
    grep -q 'no RDMA device' ../said
    cargo xtask guest -- sh ../second
fi
