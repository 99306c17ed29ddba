name: tpch
tables:
  region: {source: real/region.parquet, target: synthetic/region, primary_key: r_regionkey, copy: true}
  nation:
    source: real/nation.parquet
    target: synthetic/nation
    copy: true
    primary_key: n_nationkey
    columns:
      n_regionkey: {references: region}
  supplier:
    source: real/supplier.parquet
    target: synthetic/supplier
    primary_key: s_suppkey
    columns:
      s_nationkey: {references: nation}
  part: {source: real/part.parquet, target: synthetic/part, primary_key: p_partkey}
  partsupp:
    source: real/partsupp.parquet
    target: synthetic/partsupp
    primary_key: [ps_partkey, ps_suppkey]
    columns:
      ps_partkey: {references: part}
      ps_suppkey: {references: supplier}
  customer:
    source: real/customer.parquet
    target: synthetic/customer
    primary_key: c_custkey
    columns:
      c_nationkey: {references: nation}
  orders:
    source: real/orders.parquet
    target: synthetic/orders
    primary_key: o_orderkey
    columns:
      o_custkey: {references: customer}
      o_totalprice: {derive: sum(lineitem.l_extendedprice * (1 - lineitem.l_discount) * (1 + lineitem.l_tax))}
  lineitem:
    source: real/lineitem.parquet
    target: synthetic/lineitem
    primary_key: [l_orderkey, l_linenumber]
    foreign_keys:
      - {columns: [l_orderkey], references: orders}
      - {columns: [l_partkey, l_suppkey], references: partsupp}
      - {columns: [l_partkey], references: part}
      - {columns: [l_suppkey], references: supplier}
    constraints:
      - l_shipdate > orders.o_orderdate
