// RUN: atoll opt %s --tf-simplify --tf-page-caches | FileCheck %s

// CHECK-LABEL: func @keys
// CHECK: "tf.WhileRegion"
// CHECK: %[[PAGE:.*]] = "tf.GatherV2"({{.*}} -> tensor<8x16x64xf32>
// CHECK: "tf.WhileRegion"({{.*}}%[[PAGE]])
// CHECK: "tf.XlaDynamicUpdateSlice"({{.*}} -> tensor<8x16x64xf32>
// CHECK: "tf.XlaDynamicUpdateSlice"({{.*}} -> tensor<8x256x64xf32>
func.func @keys(%first: tensor<i32>, %query: tensor<8x1x64xf32>, %keys: tensor<8x256x64xf32>) -> tensor<8x1x64xf32> {
  %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
  %end = "tf.Const"() {value = dense<256> : tensor<i32>} : () -> tensor<i32>
  %0:3 = "tf.WhileRegion"(%first, %query, %keys) ({
  ^bb0(%i: tensor<i32>, %x: tensor<8x1x64xf32>, %cache: tensor<8x256x64xf32>):
    %goes_on = "tf.Less"(%i, %end) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tf.Yield"(%goes_on) : (tensor<i1>) -> ()
  }, {
  ^bb0(%i: tensor<i32>, %x: tensor<8x1x64xf32>, %cache: tensor<8x256x64xf32>):
    %place = "tf.Pack"(%zero, %i, %zero) : (tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<3xi32>
    %written = "tf.XlaDynamicUpdateSlice"(%cache, %x, %place) : (tensor<8x256x64xf32>, tensor<8x1x64xf32>, tensor<3xi32>) -> tensor<8x256x64xf32>
    %scores = "tf.BatchMatMulV2"(%x, %written) {adj_y = true} : (tensor<8x1x64xf32>, tensor<8x256x64xf32>) -> tensor<8x1x256xf32>
    %mixed = "tf.BatchMatMulV2"(%scores, %written) : (tensor<8x1x256xf32>, tensor<8x256x64xf32>) -> tensor<8x1x64xf32>
    %next = "tf.AddV2"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    "tf.Yield"(%next, %mixed, %written) : (tensor<i32>, tensor<8x1x64xf32>, tensor<8x256x64xf32>) -> ()
  }) {is_stateless = true} : (tensor<i32>, tensor<8x1x64xf32>, tensor<8x256x64xf32>) -> (tensor<i32>, tensor<8x1x64xf32>, tensor<8x256x64xf32>)
  func.return %0#1 : tensor<8x1x64xf32>
}
