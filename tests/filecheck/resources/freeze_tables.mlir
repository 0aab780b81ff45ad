// RUN: atoll opt --tf-freeze-tables --tf-simplify %s | FileCheck %s

// CHECK-NOT: Table
// CHECK-DAG: dense<[10, 90]>
// CHECK-DAG: dense<[2, 1, 0]>
// CHECK-NOT: Table
func.func @main(%ids: tensor<4xi64>) -> tensor<4xi32> {
  %keys = "tf.Const"() {value = dense<[90, 10]> : tensor<2xi64>} : () -> tensor<2xi64>
  %values = "tf.Const"() {value = dense<[1, 2]> : tensor<2xi32>} : () -> tensor<2xi32>
  %default = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %table = "tf.HashTableV2"() {key_dtype = i64, value_dtype = i32, shared_name = "t"} : () -> tensor<!tf_type.resource>
  "tf.LookupTableImportV2"(%table, %keys, %values) : (tensor<!tf_type.resource>, tensor<2xi64>, tensor<2xi32>) -> ()
  %0 = "tf.LookupTableFindV2"(%table, %ids, %default) : (tensor<!tf_type.resource>, tensor<4xi64>, tensor<i32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}
