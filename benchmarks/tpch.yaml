name: tpch
tables:
  region: {source: real/region.parquet, target: synthetic/region, copy: true}
  nation:
    source: real/nation.parquet
    target: synthetic/nation
    copy: true
    columns:
      n_regionkey: {references: region.r_regionkey}
  supplier: {source: real/supplier.parquet, target: synthetic/supplier, copy: true}
  customer:
    source: real/customer.parquet
    target: synthetic/customer
    columns:
      c_nationkey: {references: nation.n_nationkey}
  orders:
    source: real/orders.parquet
    target: synthetic/orders
    columns:
      o_custkey: {references: customer.c_custkey}
  lineitem:
    source: real/lineitem.parquet
    target: synthetic/lineitem
    primary_key: [l_orderkey, l_linenumber]
    columns:
      l_orderkey: {references: orders.o_orderkey}
      l_suppkey: {references: supplier.s_suppkey}
    constraints:
      - l_shipdate > orders.o_orderdate
