// RUN: atoll opt %s --tfl-shortlist-logits | FileCheck %s

// CHECK-LABEL: func @greedy
// CHECK: "tf.WhileRegion"
// CHECK: "tf.BatchMatMulV2"
// CHECK: "tf.TopKV2"
// CHECK: "tf.GatherV2"
// CHECK-NOT: "tf.ArgMax"
func.func @greedy(%first: tensor<1xi32>) -> tensor<1xi32> {
  %table = "tf.Const"() {value = dense<0.5> : tensor<32768x128xf32>} : () -> tensor<32768x128xf32>
  %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
  %last = "tf.WhileRegion"(%first) ({
  ^bb0(%token: tensor<1xi32>):
    %is_word = "tf.Greater"(%token, %zero) : (tensor<1xi32>, tensor<i32>) -> tensor<1xi1>
    %goes_on = "tf.All"(%is_word, %zero) : (tensor<1xi1>, tensor<i32>) -> tensor<i1>
    "tf.Yield"(%goes_on) : (tensor<i1>) -> ()
  }, {
  ^bb0(%token: tensor<1xi32>):
    %x = "tf.GatherV2"(%table, %token, %zero) : (tensor<32768x128xf32>, tensor<1xi32>, tensor<i32>) -> tensor<1x128xf32>
    %logits = "tf.BatchMatMulV2"(%x, %table) {adj_y = true} : (tensor<1x128xf32>, tensor<32768x128xf32>) -> tensor<1x32768xf32>
    %next = "tf.ArgMax"(%logits, %one) : (tensor<1x32768xf32>, tensor<i32>) -> tensor<1xi32>
    "tf.Yield"(%next) : (tensor<1xi32>) -> ()
  }) {is_stateless = true} : (tensor<1xi32>) -> tensor<1xi32>
  func.return %last : tensor<1xi32>
}
