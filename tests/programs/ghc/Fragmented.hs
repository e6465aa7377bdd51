-- Leaves holes in malloc's heap, or in GHC's, or fills GHC's without any.
import Control.Exception
import Control.Monad
import Foreign
import System.Environment
import System.IO
import System.Mem

filled :: Int -> IO (ForeignPtr Word8)
filled size = do
  bytes <- mallocForeignPtrBytes size
  withForeignPtr bytes $ \p -> fillBytes p 1 size
  return bytes

keep :: String -> IO [ForeignPtr Word8]
keep "malloc" = do
  blocks <- replicateM 2000 $ mallocBytes 30000 >>= \p -> fillBytes p 1 30000 >> return p
  forM blocks $ \p -> reallocBytes p 64 >>= newForeignPtr finalizerFree
keep "pinned" = replicateM 12000 $ replicateM_ 4 (filled 900) >> filled 40
keep _ = replicateM 48000 (filled 1000)

main :: IO ()
main = do
  [mode] <- getArgs
  kept <- keep mode
  _ <- evaluate (length kept)
  performMajorGC
  putStrLn "ready" >> hFlush stdout
  _ <- isEOF
  mapM_ touchForeignPtr kept
