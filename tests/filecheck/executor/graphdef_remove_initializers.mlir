// RUN: atoll opt --graphdef-remove-initializers %s | FileCheck %s

// CHECK-NOT: session_initializer
// CHECK: func @serve
// CHECK: "tf.PrintV2"
module attributes {tf_saved_model.semantics} {
  "tf_saved_model.session_initializer"() {initializers = [@init]} : () -> ()
  func.func @init() attributes {tf_saved_model.exported_names = ["init"]} {
    %text = "tf.Const"() {value = dense<"ready"> : tensor<!tf_type.string>} : () -> tensor<!tf_type.string>
    "tf.PrintV2"(%text) : (tensor<!tf_type.string>) -> ()
    return
  }
  func.func @serve() attributes {tf_saved_model.exported_names = ["serve"]} {
    return
  }
}
